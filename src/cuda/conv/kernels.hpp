// The rows of the CUDA table for convolution, in the order in which they are tried.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cuda {

/// One filter for each channel.
extern const Kernel kDepthwiseConv;
/// Three channels of float32 at stride 2, with a 3×3 max pool; for compute capability 9.0 only.
extern const Kernel kPooledStemConv;
/// Up to four channels, read in any layout.
extern const Kernel kStemConv;
/// Constant pointwise filters on a single pixel.
extern const Kernel kLonePixelConv;
/// Up to twelve constant float32 filters on a large picture.
extern const Kernel kFewFiltersConv;
/// wgmma and TMA; for compute capability 9.0 only.
extern const Kernel kHopperConv;
/// `Bottleneck`, for compute capability 9.0 only.
extern const Kernel kBottleneckConv;
/// Deformable, with warps that gather for wgmma; for compute capability 9.0 only.
extern const Kernel kDeformableConv;
/// mma.sync, for every card; also deformable.
extern const Kernel kMmaConv;
/// One thread a result, for the groups and kinds that fit none of the others.
extern const Kernel kDirectConv;

}  // namespace convlite::cuda
