// The kernels around a network in a vision task.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cuda {

extern const Kernel kReadPicturesKernel;
extern const Kernel kLabelPixelsKernel;
extern const Kernel kDecodeBoxesKernel;
extern const Kernel kSelectBoxesKernel;

}  // namespace convlite::cuda
