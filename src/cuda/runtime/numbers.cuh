// The float types on the device, and their 16-byte vectors.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "core/dtype.hpp"

namespace convlite::cuda {

using f16 = __half;
using bf16 = __nv_bfloat16;

constexpr bool is_kernel_float(DType dtype) { return dtype == DType::F32 || is_half(dtype); }

/// Calls `visit` with a zero of float, f16 or bf16.
template <class Visit>
auto visit_float(DType dtype, Visit visit) {
  return dtype == DType::F16 ? visit(f16{}) : dtype == DType::BF16 ? visit(bf16{}) : visit(float{});
}

/// One element of a float type that is only known at run time.
__device__ inline float load_float(const void* data, DType dtype, int64_t offset) {
  if (dtype == DType::F32) return static_cast<const float*>(data)[offset];
  if (dtype == DType::F16) return float(static_cast<const f16*>(data)[offset]);
  if (dtype == DType::BF16) return float(static_cast<const bf16*>(data)[offset]);
  return float(static_cast<const double*>(data)[offset]);
}

template <class T>
inline constexpr int kVectorLanes = 16 / sizeof(T);

/// Two 16-bit floats in one word, `low` first.
template <class T>
__device__ uint32_t pack_pair(float low, float high) {
  uint32_t word;
  if constexpr (std::is_same_v<T, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
}

template <class T>
__device__ float2 unpack_pair(uint32_t word) {
  if constexpr (std::is_same_v<T, f16>) return __half22float2(reinterpret_cast<const __half2&>(word));
  return {__uint_as_float(word << 16), __uint_as_float(word & 0xFFFF0000U)};
}

/// Rounds `kVectorLanes<T>` floats into a vector.
template <class T>
__device__ uint4 pack(const float* v) {
  if constexpr (sizeof(T) == 4) {
    return {__float_as_uint(v[0]), __float_as_uint(v[1]), __float_as_uint(v[2]), __float_as_uint(v[3])};
  } else {
    return {pack_pair<T>(v[0], v[1]), pack_pair<T>(v[2], v[3]), pack_pair<T>(v[4], v[5]), pack_pair<T>(v[6], v[7])};
  }
}

/// Widens a vector into `kVectorLanes<T>` floats.
template <class T>
__device__ void unpack(uint4 vector, float* v) {
  const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (sizeof(T) == 4) {
      v[i] = __uint_as_float(words[i]);
    } else {
      const float2 pair = unpack_pair<T>(words[i]);
      v[2 * i] = pair.x;
      v[2 * i + 1] = pair.y;
    }
  }
}

/// Stores the first `count` of `kVectorLanes<T>` floats at an aligned address: in one piece if that is all of them.
template <class T>
__device__ void store_vector(T* to, const float* v, int count) {
  if (count >= kVectorLanes<T>) {
    *reinterpret_cast<uint4*>(to) = pack<T>(v);
    return;
  }
#pragma unroll
  for (int i = 0; i < kVectorLanes<T> - 1; ++i) {
    if (i < count) to[i] = T(v[i]);
  }
}

}  // namespace convlite::cuda
