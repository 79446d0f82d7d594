// The device's side of `Requantisation`.
#pragma once

#include "cuda/conv/requantisation.hpp"
#include "cuda/runtime/activation.cuh"

namespace convlite::cuda {

/// A float of this size has no fraction, so a sum with it is rounded, ties to even. Unlike the conversion
/// instructions, that runs at the full rate.
inline constexpr float kRounder = 0x1.8p23F;

/// Byte `index` of `word`, less `zero`.
__device__ __forceinline__ float centred_byte(uint32_t word, int index, float zero) {
  return __uint_as_float(__byte_perm(word, __float_as_uint(kRounder), 0x7650 + index)) - (kRounder + zero);
}

/// Rounds and saturates four floats to unsigned bytes.
__device__ __forceinline__ uint32_t pack_bytes(float a, float b, float c, float d) {
  uint32_t word;
  asm("cvt.pack.sat.u8.s32.b32 %0, %4, %3, 0; cvt.pack.sat.u8.s32.b32 %0, %2, %1, %0;"
      : "=&r"(word)
      : "r"(__float2int_rn(a)), "r"(__float2int_rn(b)), "r"(__float2int_rn(c)), "r"(__float2int_rn(d)));
  return word;
}

/// Stores the first `count` of eight bytes, `step` apart: in one piece where it can.
__device__ __forceinline__ void store_eight_bytes(uint8_t* target, int64_t step, uint2 bytes, int count) {
  if (count >= 8 && step == 1 && reinterpret_cast<uintptr_t>(target) % 8 == 0) [[likely]] {
    *reinterpret_cast<uint2*>(target) = bytes;
    return;
  }
#pragma unroll 1
  for (int i = 0; i < min(count, 8); ++i) target[i * step] = uint8_t(__byte_perm(bytes.x, bytes.y, i));
}

/// The whole number nearest to `steps`, plus the grid's zero point.
__device__ __forceinline__ float on_grid(float steps, const ByteGrid& grid) {
  return (steps + kRounder) - (kRounder - grid.zero);
}

/// `real` over the grid's scale, rounded as a division would.
__device__ __forceinline__ float quotient(float real, const ByteGrid& grid) {
  const float estimate = real * grid.inverse;
  // The maximum drops the NaN that an infinity leaves.
  return fmaf(fmaxf(fmaf(-estimate, grid.scale, real), -grid.scale), grid.inverse, estimate);
}

template <int kCount>
__device__ __forceinline__ void round_before_residual(const Requantisation& r, float (&values)[kCount]) {
  if (!r.before_residual.exists()) [[likely]]
    return;
  const ByteGrid& grid = r.before_residual;
#pragma unroll
  for (float& value : values) {
    const float steps =
        activation::clip(fmaf(value, grid.inverse, kRounder), kRounder - grid.zero, kRounder - grid.zero + 255) -
        kRounder;
    value = steps * grid.scale + r.offset_before_residual;
  }
}

/// The last step of a linear requantisation.
template <int kCount>
__device__ __forceinline__ void add_odd_zero(const Requantisation& r, float (&values)[kCount]) {
  if (r.has_zero_in_bias) [[likely]]
    return;
#pragma unroll
  for (float& value : values) value = on_grid(value, r.result);
}

/// `requantise`, where `r.is_linear`.
template <int kCount, class AddResidual>
__device__ __forceinline__ void requantise_linear(const Requantisation& r, float (&values)[kCount],
                                                  AddResidual add_residual) {
  round_before_residual(r, values);
  if (r.residual.exists()) add_residual();
  add_odd_zero(r, values);
}

/// Turns values of sum·scale + bias into the result: real numbers, or what `pack_bytes` takes.
/// `add_residual()` adds the residual's real values to them.
template <int kCount, class AddResidual>
__device__ __forceinline__ void requantise(const Requantisation& r, float (&values)[kCount], AddResidual add_residual) {
  if (r.is_linear) return requantise_linear(r, values, add_residual);
  // A loop, so that the activations' code stands only once.
#pragma unroll 1
  for (int turn = 0;; ++turn) {
    activate(turn == 0 ? r.functions[0] : r.functions[1], values);
    if (turn == 1) break;
    round_before_residual(r, values);
    if (r.residual.exists()) add_residual();
  }
  if (!r.result.exists()) return;
#pragma unroll
  for (float& value : values) value = on_grid(value * r.result.inverse, r.result);
}

}  // namespace convlite::cuda
