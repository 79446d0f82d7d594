// The rows of the CUDA table for the gradients of convolutions and local layers, and for what strides turn into.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cuda {

// wgmma and TMA; for compute capability 9.0 only.
/// Plain and transposed convolutions in 16 bits whose filters are inputs.
extern const Kernel kInPlaceConv;
extern const Kernel kFilterGradientKernel;

// For every card.
extern const Kernel kLocalInputGradientKernel;
extern const Kernel kCellsKernel;

}  // namespace convlite::cuda
