// The CUDA kernels for everything but convolution.
#pragma once

#include "graph/kernel_rules.hpp"

namespace convlite::cuda {

/// Whether it is that operator, with a result of float32 or a 16-bit float.
template <class Operator>
bool is_float_kind_of(const Problem& problem) {
  return is_op<Operator>(problem) && (problem.output().dtype == DType::F32 || is_half(problem.output().dtype));
}

extern const Kernel kCopyKernel;
extern const Kernel kUnaryKernel;
extern const Kernel kBinaryKernel;
extern const Kernel kActivatedSumKernel;
extern const Kernel kSelectKernel;
extern const Kernel kPoolKernel;
extern const Kernel kResampleKernel;
extern const Kernel kReduceKernel;
extern const Kernel kSoftmaxKernel;
extern const Kernel kBareMatMulKernel;
extern const Kernel kMatMulKernel;
extern const Kernel kLayerNormKernel;
extern const Kernel kGatherKernel;
extern const Kernel kScatterKernel;
extern const Kernel kCumSumKernel;
extern const Kernel kTopKKernel;
extern const Kernel kSuppressionKernel;
extern const Kernel kGridSampleKernel;
extern const Kernel kRoiAlignKernel;
extern const Kernel kDeterminantKernel;
extern const Kernel kAttentionKernel;
extern const Kernel kSqueezeExciteKernel;
extern const Kernel kUnfoldKernel;
extern const Kernel kFoldKernel;
extern const Kernel kDeformedTapsKernel;
extern const Kernel kRelayoutKernel;
extern const Kernel kQuantiseKernel;
extern const Kernel kDequantiseKernel;
extern const Kernel kLookupKernel;
extern const Kernel kByteMeanKernel;
extern const Kernel kAnyTypeKernel;

/// Best first.
std::vector<Kernel> general_kernels();

}  // namespace convlite::cuda
