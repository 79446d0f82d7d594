// Loads, stores and per-thread asynchronous copies. Shared memory goes by its 32-bit addresses.
#pragma once

#include <cstdint>

namespace convlite::cuda::ptx {

__device__ inline uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

/// The same value, which the compiler then keeps in a register where it would work it out again in every loop.
__device__ inline uint32_t keep(uint32_t value) { return __shfl_sync(~0U, value, threadIdx.x % 32); }

__device__ inline uint4 load_shared(uint32_t address) {
  uint4 v;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(address)
               : "memory");
  return v;
}

__device__ inline uint32_t load_shared_word(uint32_t address) {
  uint32_t v;
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(v) : "r"(address) : "memory");
  return v;
}

__device__ inline uint2 load_shared_pair(uint32_t address) {
  uint2 v;
  asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(v.x), "=r"(v.y) : "r"(address) : "memory");
  return v;
}

__device__ inline void store_shared_pair(uint32_t address, uint2 v) {
  asm volatile("st.shared.v2.u32 [%0], {%1, %2};" ::"r"(address), "r"(v.x), "r"(v.y) : "memory");
}

__device__ inline void store_shared(uint32_t address, uint4 v) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w)
               : "memory");
}

/// Fills 16 bytes: `bytes` from `source`, then zeros.
__device__ inline void copy_async(uint32_t target, const void* source, int bytes = 16) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes) : "memory");
}

/// Through L1, for what many blocks read: they would otherwise queue for the same lines of L2.
__device__ inline void copy_common_async(uint32_t target, const void* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(target), "l"(source) : "memory");
}

/// Predicated, where the compiler would branch around the address arithmetic.
__device__ inline void copy_async_if(bool condition, uint32_t target, const void* source) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16;}" ::"r"(target),
               "l"(source), "r"(int(condition))
               : "memory");
}

__device__ inline void store_global_if(bool condition, void* target, uint4 v) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p st.global.v4.u32 [%0], {%1, %2, %3, %4};}" ::"l"(target),
               "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "r"(int(condition))
               : "memory");
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `kPending` of this thread's committed groups are unfinished.
template <int kPending>
__device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// `v` unless `condition` holds.
__device__ __forceinline__ uint2 load_global_or(uint2 v, bool condition, const void* source) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %3, 0; @p ld.global.v2.u32 {%0, %1}, [%2];}"
               : "+r"(v.x), "+r"(v.y)
               : "l"(source), "r"(int(condition)));
  return v;
}

/// Zero unless `condition` holds. `Bits` is uint8_t, uint16_t, uint32_t or uint4.
template <class Bits>
__device__ __forceinline__ auto load_global_if(bool condition, const void* source) {
  if constexpr (sizeof(Bits) == 16) {
    uint4 v{};
    asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4];}"
                 : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
                 : "l"(source), "r"(int(condition)));
    return v;
  } else {
    uint32_t v = 0;
    asm volatile("{.reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u%3 %0, [%1];}"
                 : "+r"(v)
                 : "l"(source), "r"(int(condition)), "n"(8 * sizeof(Bits)));
    return v;
  }
}

}  // namespace convlite::cuda::ptx
