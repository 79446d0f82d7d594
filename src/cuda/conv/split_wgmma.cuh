// The three products of split floats, on wgmma.
#pragma once

#include "cuda/conv/split_float.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace convlite::cuda {

/// Adds up to 32 values of a sum, and calls `meanwhile` before it waits for them. One factor is in registers. The other
/// is a plane of its leading parts and then one of its trailing parts, in swizzled rows from shared address 16·`planes`
/// on.
template <int kCount, int kSteps, class Meanwhile>
__device__ __forceinline__ void add_split_products(float (&sums)[kCount], float (&corrections)[kCount],
                                                   const uint32_t (&leading)[kSteps][4],
                                                   const uint32_t (&trailing)[kSteps][4], uint32_t planes,
                                                   Meanwhile meanwhile) {
  constexpr int kRow = 128 / 16;
  const auto other = [&](int plane, int step) {
    return ptx::describe_rows(planes + plane * 2 * kCount * kRow + step * kRow / 4);
  };
  float products[kCount];
  ptx::pin(corrections);
  ptx::begin_products();
  ptx::wgmma_tf32<false>(products, leading[0], other(0, 0));
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    if (step > 0) ptx::wgmma_tf32<true>(products, leading[step], other(0, step));
    ptx::wgmma_tf32<true>(corrections, leading[step], other(1, step));
    ptx::wgmma_tf32<true>(corrections, trailing[step], other(0, step));
  }
  ptx::commit_products();
  meanwhile();
  ptx::await_products<0>();
  ptx::pin(products);
  ptx::pin(corrections);
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] += products[i];
}

}  // namespace convlite::cuda
