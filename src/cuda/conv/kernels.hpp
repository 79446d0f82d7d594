// The rows of the CUDA table for convolution, in the order in which they are tried.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cuda {

/// One filter for each channel.
extern const Kernel kDepthwiseConv;
/// Up to four channels, read in any layout.
extern const Kernel kStemConv;
/// wgmma and TMA; for compute capability 9.0 only.
extern const Kernel kHopperConv;
/// `Bottleneck`, for compute capability 9.0 only.
extern const Kernel kBottleneckConv;
/// mma.sync, for every card; also deformable.
extern const Kernel kMmaConv;
/// One thread a result, for the groups and kinds that fit none of the others.
extern const Kernel kDirectConv;

}  // namespace convlite::cuda
