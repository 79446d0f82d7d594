// The rows of the CPU's kernel table.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cpu {

extern const Kernel kChainKernel;
extern const Kernel kDepthwiseKernel;
extern const Kernel kConvolutionKernel;
extern const Kernel kTapwiseKernel;
extern const Kernel kLocalKernel;
extern const Kernel kMatMulKernel;
extern const Kernel kCopyKernel;
extern const Kernel kCastKernel;
extern const Kernel kUnaryKernel;
extern const Kernel kBinaryKernel;
extern const Kernel kFormulaKernel;
extern const Kernel kCompareKernel;
extern const Kernel kSelectKernel;
extern const Kernel kQuantiseKernel;
extern const Kernel kDequantiseKernel;
extern const Kernel kLookupKernel;
extern const Kernel kPoolKernel;
extern const Kernel kResampleKernel;
extern const Kernel kReduceKernel;
extern const Kernel kSoftmaxKernel;
extern const Kernel kLayerNormKernel;
extern const Kernel kGatherKernel;
extern const Kernel kArgBestKernel;
extern const Kernel kTopKKernel;
extern const Kernel kSuppressionKernel;
extern const Kernel kScatterKernel;
extern const Kernel kGridSampleKernel;
extern const Kernel kRoiAlignKernel;
extern const Kernel kIntegerBinaryKernel;
extern const Kernel kIntegerCastKernel;
extern const Kernel kIntegerReduceKernel;
extern const Kernel kRunningSumKernel;
extern const Kernel kContractKernel;
extern const Kernel kFilterGradientKernel;
extern const Kernel kLocalGradientKernel;
extern const Kernel kUnfoldKernel;
extern const Kernel kFoldKernel;
extern const Kernel kDeformedTapsKernel;
extern const Kernel kByteRelayoutKernel;
extern const Kernel kRelayoutKernel;
extern const Kernel kReadPicturesKernel;
extern const Kernel kLabelPixelsKernel;
extern const Kernel kSelectBoxesKernel;

}  // namespace convlite::cpu
