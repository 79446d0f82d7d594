// The CUDA kernels for everything but convolution.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cuda {

/// Best first.
std::vector<Kernel> general_kernels();

}  // namespace convlite::cuda
