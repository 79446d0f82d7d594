// The three products of split floats, on wgmma.
#pragma once

#include "cuda/conv/split_float.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace convlite::cuda {

/// Sums rows of up to 32 values that lie in shared memory.
///
/// A warp cannot run ahead of a product that reads its registers, but can of one that reads shared memory. The tensor
/// cores ignore the bits that TF32 lacks, so they read the values themselves as the leading parts. Meanwhile the warp
/// works out the trailing parts, and adds up the row before.
template <int kCount>
class SplitPipeline {
 public:
  /// The empty group keeps ptxas from setting the zeros among the products, which would serialise them.
  __device__ __forceinline__ SplitPipeline() {
    ptx::pin(leading_);
    ptx::pin(corrections_);
    ptx::begin_products();
    ptx::commit_products();
    ptx::await_products<0>();
  }

  /// Starts a row, whose steps `load(values, step)` reads and `describe(step)` describes. The other factor is a plane
  /// of leading parts and then one of trailing parts, in swizzled rows from shared address 16·`planes` on. On return
  /// the row before has finished.
  template <int kSteps, class Load, class Describe>
  __device__ __forceinline__ void start_row(float (&sums)[kCount], uint32_t planes, Load load, Describe describe) {
    constexpr int kRow = 128 / 16;
    const auto other = [&](int plane, int step) {
      return ptx::describe_rows(planes + plane * 2 * kCount * kRow + step * kRow / 4);
    };
    uint32_t trailing[kSteps][4];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) load(trailing[step], step);
    add_leading(sums);
    ptx::begin_products();
    ptx::wgmma_tf32<false>(leading_, describe(0), other(0, 0));
#pragma unroll
    for (int step = 1; step < kSteps; ++step) ptx::wgmma_tf32<true>(leading_, describe(step), other(0, step));
#pragma unroll
    for (int i = 0; i < 4 * kSteps; ++i) trailing[i / 4][i % 4] = cut_off_part(ptx::pinned(trailing[i / 4][i % 4]));
    ptx::begin_products();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) ptx::wgmma_tf32<true>(corrections_, trailing[step], other(0, step));
    ptx::commit_products();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) ptx::wgmma_tf32<true>(corrections_, describe(step), other(1, step));
    ptx::commit_products();
    ptx::await_products<1>();
    ptx::pin(leading_);
  }

  /// Once all products have finished.
  __device__ __forceinline__ void finish(float (&sums)[kCount]) {
    ptx::pin(leading_);
    ptx::pin(corrections_);
    add_leading(sums);
    add_corrections(sums, corrections_);
  }

 private:
  /// What the tensor cores ignore, grown so that their cutting it in turn rounds it.
  static __device__ uint32_t cut_off_part(uint32_t value) {
    return __float_as_uint((__uint_as_float(value) - __uint_as_float(value & kTf32Bits)) * kTf32Growth);
  }

  __device__ __forceinline__ void add_leading(float (&sums)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] += leading_[i];
    ptx::pin(sums);
  }

  float leading_[kCount] = {};
  float corrections_[kCount] = {};
};

}  // namespace convlite::cuda
