// The warp-wide matrix instructions of sm_80 and later.
#pragma once

#include "cuda/runtime/numbers.cuh"

namespace convlite::cuda::ptx {

/// Four matrices of 8 rows by 16 bytes; lane i gives the address of row i % 8 of matrix i / 8.
__device__ inline void load_matrices(uint32_t (&r)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(address)
               : "memory");
}

/// As `load_matrices`, with each matrix of 16-bit elements transposed.
__device__ inline void load_transposed_matrices(uint32_t (&r)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(address)
               : "memory");
}

/// d[0..3] += a·b, for 16 rows, 8 columns and a depth of 32 bytes. Floats are read as TF32.
template <class T>
__device__ __forceinline__ void mma(float* d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define CVL_MMA(shape, type)                                  \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"    \
      " {%0, %1, %2, %3};"                                    \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])        \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, f16>) {
    CVL_MMA("m16n8k16", "f16");
  } else if constexpr (std::is_same_v<T, bf16>) {
    CVL_MMA("m16n8k16", "bf16");
  } else {
    CVL_MMA("m16n8k8", "tf32");
  }
#undef CVL_MMA
}

/// The same for unsigned bytes times signed ones.
template <class T>
__device__ __forceinline__ void mma(int* d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  static_assert(std::is_same_v<T, uint8_t>);
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

}  // namespace convlite::cuda::ptx
