// The CUDA kernels for everything but convolution.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cuda {

extern const Kernel kCopyKernel;
extern const Kernel kUnaryKernel;
extern const Kernel kBinaryKernel;
extern const Kernel kSelectKernel;
extern const Kernel kPoolKernel;
extern const Kernel kResampleKernel;
extern const Kernel kReduceKernel;
extern const Kernel kSoftmaxKernel;
extern const Kernel kAnyTypeKernel;

/// Best first.
std::vector<Kernel> general_kernels();

}  // namespace convlite::cuda
