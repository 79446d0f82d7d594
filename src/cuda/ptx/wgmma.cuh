// Hopper's asynchronous matrix instructions, which four warps issue together for 64 rows.
#pragma once

#include "cuda/runtime/numbers.cuh"

namespace convlite::cuda::ptx {

/// The upper half of a descriptor, for rows of 128, 64 or 32 bytes in the swizzle of that size.
constexpr uint32_t swizzled_layout(int row_bytes) {
  return (row_bytes == 128 ? 1U : row_bytes == 64 ? 2U : 3U) << 30 | 8 * row_bytes / 16;
}

/// Describes swizzled rows that start at shared address 16·`start`. The swizzle follows the address, so a matrix may
/// start at any row of a tile that is aligned to 1024 bytes.
__device__ inline uint64_t describe_rows(uint32_t start, uint32_t layout = swizzled_layout(128)) {
  return uint64_t{layout} << 32 | start;
}

/// Describes rows of 32 bytes that start 16 bytes apart, and so overlap.
__device__ inline uint64_t describe_cells(uint32_t start) { return uint64_t{128 >> 4} << 32 | 1U << 16 | start; }

/// Whole warpgroups change how many registers each of their threads has. Taking waits until others have given up.
template <int kCount>
__device__ __forceinline__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
__device__ __forceinline__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

/// The same swizzle for an operand whose depth runs down the rows. Its side is in panels of 128 bytes, `panel_step`
/// apart, and its second eight rows lie `half_step` after its first. Both are in units of 16 bytes.
__device__ inline uint64_t describe_columns(uint32_t start, uint32_t panel_step, uint32_t half_step) {
  return uint64_t{1} << 62 | uint64_t{half_step} << 32 | (panel_step << 16 | start);
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most `kPending` committed groups are unfinished.
template <int kPending>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving a use of these registers across a wait.
template <int kCount>
__device__ __forceinline__ void pin(float (&d)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(d[i])::"memory");
}

template <int kCount>
__device__ __forceinline__ void pin(int (&d)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) asm volatile("" : "+r"(d[i])::"memory");
}

/// The same for one register, which is not changed.
__device__ __forceinline__ uint32_t pinned(uint32_t& value) {
  asm volatile("" : "+r"(value)::"memory");
  return value;
}

// clang-format off
#define CVL_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define CVL_NAMES_32 CVL_NAMES_16 \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define CVL_NAMES_64 CVL_NAMES_32 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define CVL_NAMES_96 CVL_NAMES_64 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define CVL_NAMES_128 CVL_NAMES_96 \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
// clang-format on
#define CVL_SUM(value) "+f"(value)
#define CVL_SUMS_4(i) CVL_SUM(d[i]), CVL_SUM(d[(i) + 1]), CVL_SUM(d[(i) + 2]), CVL_SUM(d[(i) + 3])
#define CVL_SUMS_16(i) CVL_SUMS_4(i), CVL_SUMS_4((i) + 4), CVL_SUMS_4((i) + 8), CVL_SUMS_4((i) + 12)
#define CVL_SUMS_32(i) CVL_SUMS_16(i), CVL_SUMS_16((i) + 16)
#define CVL_SUMS_64(i) CVL_SUMS_32(i), CVL_SUMS_32((i) + 32)
#define CVL_SUMS_96(i) CVL_SUMS_64(i), CVL_SUMS_32((i) + 64)
#define CVL_SUMS_128(i) CVL_SUMS_64(i), CVL_SUMS_64((i) + 64)

/// d += a·bᵀ over 16 values of a 16-bit type, for 2·kCount columns. An operand that is "transposed" has its depth
/// down the rows, as `describe_columns` says.
template <class T, bool kTransposesA = false, bool kTransposesB = false, int kCount>
__device__ __forceinline__ void wgmma(float (&d)[kCount], uint64_t a, uint64_t b) {
#define CVL_WGMMA_OF(type, columns, count, operands)                                                        \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type " {" CVL_NAMES_##count \
               "}, " operands ";"                                                                           \
               : CVL_SUMS_##count(0)                                                                        \
               : "l"(a), "l"(b), "n"(int(kTransposesA)), "n"(int(kTransposesB)))
#define CVL_WGMMA(columns, count, operands)                                                                 \
  if constexpr (kCount == (count) && std::is_same_v<T, f16>) CVL_WGMMA_OF("f16", columns, count, operands); \
  if constexpr (kCount == (count) && std::is_same_v<T, bf16>) CVL_WGMMA_OF("bf16", columns, count, operands)
  CVL_WGMMA(32, 16, "%16, %17, 1, 1, 1, %18, %19");
  CVL_WGMMA(64, 32, "%32, %33, 1, 1, 1, %34, %35");
  CVL_WGMMA(128, 64, "%64, %65, 1, 1, 1, %66, %67");
  CVL_WGMMA(192, 96, "%96, %97, 1, 1, 1, %98, %99");
  CVL_WGMMA(256, 128, "%128, %129, 1, 1, 1, %130, %131");
#undef CVL_WGMMA
#undef CVL_WGMMA_OF
}

/// d = a·bᵀ, plus d if `kAdds`, for 64 columns of a 16-bit type, with `a` held in registers as for `mma`.
template <class T, bool kAdds>
__device__ __forceinline__ void wgmma_held(float (&d)[32], const uint32_t (&a)[4], uint64_t b) {
#define CVL_WGMMA(type)                                                                      \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " {" CVL_NAMES_32 \
               "}, {%32, %33, %34, %35}, %36, %37, 1, 1, 0;"                                 \
               : CVL_SUMS_32(0)                                                              \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kAdds)))
  if constexpr (std::is_same_v<T, f16>) CVL_WGMMA("f16");
  if constexpr (std::is_same_v<T, bf16>) CVL_WGMMA("bf16");
#undef CVL_WGMMA
}

/// d = a·bᵀ, plus d if `kAdds`, over 8 TF32 values. `a` is laid out as for `mma`.
template <bool kAdds, int kCount>
__device__ __forceinline__ void wgmma_tf32(float (&d)[kCount], const uint32_t (&a)[4], uint64_t b) {
#define CVL_WGMMA(columns, count, operands)                                                                       \
  if constexpr (kCount == (count))                                                                                \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k8.f32.tf32.tf32 {" CVL_NAMES_##count "}, " operands \
                                                                                                   ", 1, 1;"      \
               : CVL_SUMS_##count(0)                                                                              \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kAdds)))
  CVL_WGMMA(32, 16, "{%16, %17, %18, %19}, %20, %21");
  CVL_WGMMA(64, 32, "{%32, %33, %34, %35}, %36, %37");
#undef CVL_WGMMA
}

/// The same with `a` in shared memory.
template <bool kAdds, int kCount>
__device__ __forceinline__ void wgmma_tf32(float (&d)[kCount], uint64_t a, uint64_t b) {
#define CVL_WGMMA(columns, count, operands)                                                                       \
  if constexpr (kCount == (count))                                                                                \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k8.f32.tf32.tf32 {" CVL_NAMES_##count "}, " operands \
                                                                                                   ", 1, 1;"      \
               : CVL_SUMS_##count(0)                                                                              \
               : "l"(a), "l"(b), "n"(int(kAdds)))
  CVL_WGMMA(32, 16, "%16, %17, %18");
  CVL_WGMMA(64, 32, "%32, %33, %34");
#undef CVL_WGMMA
}

#pragma push_macro("CVL_SUM")
#undef CVL_SUM
#define CVL_SUM(value) "+r"(value)

/// d += a·bᵀ over 32 bytes: unsigned ones in `a`, and signed ones in `b`.
template <class T, int kCount>
__device__ __forceinline__ void wgmma(int (&d)[kCount], uint64_t a, uint64_t b) {
  static_assert(std::is_same_v<T, uint8_t>);
#define CVL_WGMMA(columns, count, operands)                                                                           \
  if constexpr (kCount == (count))                                                                                    \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k32.s32.u8.s8 {" CVL_NAMES_##count "}, " operands ", 1;" \
               : CVL_SUMS_##count(0)                                                                                  \
               : "l"(a), "l"(b))
  CVL_WGMMA(32, 16, "%16, %17");
  CVL_WGMMA(64, 32, "%32, %33");
  CVL_WGMMA(128, 64, "%64, %65");
  CVL_WGMMA(256, 128, "%128, %129");
#undef CVL_WGMMA
}

/// d = a·bᵀ, plus d if `kAdds`, with the unsigned bytes in registers as for `mma`.
template <bool kAdds, int kCount>
__device__ __forceinline__ void wgmma_bytes(int (&d)[kCount], const uint32_t (&a)[4], uint64_t b) {
#define CVL_WGMMA(columns, count, operands)                                                                        \
  if constexpr (kCount == (count))                                                                                 \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k32.s32.u8.s8 {" CVL_NAMES_##count "}, " operands ";" \
               : CVL_SUMS_##count(0)                                                                               \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kAdds)))
  CVL_WGMMA(64, 32, "{%32, %33, %34, %35}, %36, %37");
  CVL_WGMMA(128, 64, "{%64, %65, %66, %67}, %68, %69");
  CVL_WGMMA(256, 128, "{%128, %129, %130, %131}, %132, %133");
#undef CVL_WGMMA
}

/// The same for 64 columns, with the signed bytes in registers and the unsigned ones in `b`.
template <class T, bool kAdds>
__device__ __forceinline__ void wgmma_held(int (&d)[32], const uint32_t (&a)[4], uint64_t b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k32.s32.s8.u8 {" CVL_NAMES_32 "}, {%32, %33, %34, %35}, %36, %37;"
               : CVL_SUMS_32(0)
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(kAdds)));
}

#pragma pop_macro("CVL_SUM")

}  // namespace convlite::cuda::ptx
