#include "cuda/kernels/table.hpp"

#include "cuda/vision/kernels.hpp"

namespace convlite::cuda {

std::vector<Kernel> general_kernels() {
  return {kCopyKernel,        kUnaryKernel,        kBinaryKernel,      kActivatedSumKernel, kSelectKernel,
          kPoolKernel,        kResampleKernel,     kReduceKernel,      kSoftmaxKernel,      kReadPicturesKernel,
          kLabelPixelsKernel, kDecodeBoxesKernel,  kSelectBoxesKernel, kBareMatMulKernel,   kMatMulKernel,
          kLayerNormKernel,   kGatherKernel,       kScatterKernel,     kCumSumKernel,       kTopKKernel,
          kSuppressionKernel, kGridSampleKernel,   kRoiAlignKernel,    kAttentionKernel,    kSqueezeExciteKernel,
          kFoldKernel,        kDeformedTapsKernel, kRelayoutKernel,    kUnfoldKernel,       kQuantiseKernel,
          kDequantiseKernel,  kLookupKernel,       kByteMeanKernel,    kDeterminantKernel,  kAnyTypeKernel};
}

}  // namespace convlite::cuda
