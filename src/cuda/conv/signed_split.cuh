// The three products of split_float.cuh in one wgmma accumulator, for kernels that have no registers for two.
//
// A number is its own leading part, since the tensor cores ignore the bits that TF32 lacks.
#pragma once

#include "cuda/conv/split_float.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace convlite::cuda {

/// What the tensor cores ignore of `value`. It has the same sign and is zero only if that is, so the three products
/// with an infinity agree.
__device__ inline float trailing_part(float value) {
  const float leading = __uint_as_float(__float_as_uint(value) & kTf32Bits);
  const float rest = fmaf(leading, 0x1p-40F, value - leading);
  return isnan(rest) ? value + value : rest;
}

__device__ inline void find_trailing_parts(const uint32_t (&values)[4], uint32_t (&trailing)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) trailing[i] = __float_as_uint(trailing_part(__uint_as_float(values[i])));
}

/// Starts the products over a row of 32 values. One factor is in registers. The other's numbers and
/// trailing parts are swizzled rows at two shared addresses.
template <int kCount>
__device__ __forceinline__ void start_signed_products(float (&products)[kCount], const uint32_t (&values)[4][4],
                                                      const uint32_t (&trailing)[4][4], uint32_t other_values,
                                                      uint32_t other_trailing) {
  const auto other = [&](int plane, int step) {
    return ptx::describe_rows(((plane == 0 ? other_values : other_trailing) >> 4 & 0x3FFFU) + step * 2);
  };
  // The small ones come first, since each step truncates the sum.
  ptx::begin_products();
  ptx::wgmma_tf32<false>(products, values[0], other(1, 0));
#pragma unroll
  for (int step = 1; step < 4; ++step) ptx::wgmma_tf32<true>(products, values[step], other(1, step));
#pragma unroll
  for (int step = 0; step < 4; ++step) ptx::wgmma_tf32<true>(products, trailing[step], other(0, step));
#pragma unroll
  for (int step = 0; step < 4; ++step) ptx::wgmma_tf32<true>(products, values[step], other(0, step));
  ptx::commit_products();
}

template <int kCount>
__device__ __forceinline__ void add_finished_products(float (&sums)[kCount], float (&products)[kCount]) {
  ptx::await_products<0>();
  ptx::pin(products);
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] += products[i];
}

}  // namespace convlite::cuda
