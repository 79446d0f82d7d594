// Float32 products on the tensor cores, as three TF32 products: x·w = x_lead·w_lead + (x_lead·w_trail +
// x_trail·w_lead).
//
// The tensor cores truncate as they accumulate, which would shrink a long sum. So the leading products are added to
// the real sums after every row, and only the small corrections stay in the tensor cores.
#pragma once

#include "cuda/ptx/mma.cuh"

namespace convlite::cuda {

inline constexpr uint32_t kTf32Bits = 0xFFFFE000U;
/// Growing a value by about half of TF32's last place before it is cut rounds it nearly as well as `round_to_tf32`
/// does, in half the instructions.
inline constexpr float kTf32Growth = 1.000345F;  // 1 + 2^-11.5

/// Leaves the leading parts in `values`.
__device__ inline void split_floats(uint32_t (&values)[4], uint32_t (&trailing)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float whole = __uint_as_float(values[i]);
    values[i] = __float_as_uint(whole * kTf32Growth) & kTf32Bits;
    trailing[i] = __float_as_uint(whole - __uint_as_float(values[i]));
  }
}

/// A packed weight, whole again. The trailing part of an infinity is NaN.
__device__ inline float join_parts(float leading, float trailing) {
  return isfinite(leading) ? leading + trailing : leading;
}

/// One `mma` of split operands, into four sums.
__device__ __forceinline__ void mma_split(float* sums, float* corrections, const uint32_t (&a)[4],
                                          const uint32_t (&a_trailing)[4], const uint32_t* b,
                                          const uint32_t* b_trailing) {
  float products[4] = {};
  ptx::mma<float>(products, a, b[0], b[1]);
  ptx::mma<float>(corrections, a, b_trailing[0], b_trailing[1]);
  ptx::mma<float>(corrections, a_trailing, b[0], b[1]);
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += products[i];
}

/// An infinite operand makes its correction NaN, while the leading products already hold the right answer.
template <int kCount>
__device__ __forceinline__ void add_corrections(float (&sums)[kCount], const float (&corrections)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] += isfinite(corrections[i]) ? corrections[i] : 0;
}

}  // namespace convlite::cuda
