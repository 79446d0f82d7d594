// Hopper's transaction barriers, bulk copies (TMA) and clusters.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace convlite::cuda::ptx {

/// True in one lane of a converged warp.
__device__ inline bool elect_one() {
  uint32_t elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

__device__ inline void init_barrier(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Makes new barriers visible to the copy engine and to the cluster.
__device__ inline void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

/// Makes this thread's ordinary accesses to shared memory visible to the tensor cores and the copy engine.
__device__ inline void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ inline void arrive_if(bool condition, uint32_t barrier) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(barrier),
               "r"(int(condition))
               : "memory");
}

__device__ inline void arrive_expecting(uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/// The barrier's phase also waits for the `copy_async` that this thread has started.
__device__ inline void expect_own_copies(uint32_t barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

/// Waits until the phase with this parity is complete.
__device__ inline void await_phase(uint32_t barrier, uint32_t parity) {
  asm volatile(
      "{.reg .pred p; retry: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra retry;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

__device__ inline void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// Visits the one or two parts, as an offset and a size, that a short range has in pages of 2 MB. Weights may lie
/// across the mappings of a slab, and compute-sanitizer reports a bulk copy that does as out of bounds.
template <class Visit>
__device__ __forceinline__ void each_page(const void* source, int bytes, Visit visit) {
  constexpr uint32_t kPageBytes = 2 << 20;
  const int first = min(bytes, int(kPageBytes - uint32_t(reinterpret_cast<uintptr_t>(source)) % kPageBytes));
  visit(0, first);
  if (first < bytes) [[unlikely]]
    visit(first, bytes - first);
}

__device__ inline void prefetch_to_l2(const char* source, int bytes) {
  each_page(source, bytes, [&](int offset, int size) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source + offset), "r"(size) : "memory");
  });
}

__device__ inline void load_bytes(uint32_t target, const char* source, int bytes, uint32_t barrier) {
  each_page(source, bytes, [&](int offset, int size) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     target + offset),
                 "l"(source + offset), "r"(size), "r"(barrier)
                 : "memory");
  });
}

__device__ inline void load_box(uint32_t target, const CUtensorMap& map, int column, int row, uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          target),
      "l"(&map), "r"(column), "r"(row), "r"(barrier)
      : "memory");
}

/// A box of a map of five axes, from this corner on.
__device__ inline void load_box(uint32_t target, const CUtensorMap& map, const int (&corner)[5], uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5, %6}], "
      "[%7];" ::"r"(target),
      "l"(&map), "r"(corner[0]), "r"(corner[1]), "r"(corner[2]), "r"(corner[3]), "r"(corner[4]), "r"(barrier)
      : "memory");
}

/// Consecutive window positions from (image, y, x), each moved by (dy, dx).
__device__ inline void load_pixels(uint32_t target, const CUtensorMap& map, int channel, int x, int y, int image,
                                   uint16_t dx, uint16_t dy, uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, "
      "%5}], [%6], {%7, %8};" ::"r"(target),
      "l"(&map), "r"(channel), "r"(x), "r"(y), "r"(image), "r"(barrier), "h"(dx), "h"(dy)
      : "memory");
}

/// The two halves of a barrier over every thread of the cluster. It orders nothing but `publish_barriers`.
__device__ inline void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
__device__ inline void await_cluster() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

/// The same shared address in block `rank` of the cluster.
__device__ inline uint32_t in_block(uint32_t address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// Stores four numbers in another block, and counts their bytes on that block's barrier.
#define CVL_SEND(type, kind)                                                         \
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4." type \
               " [%0], {%1, %2, %3, %4}, [%5];" ::"r"(target),                       \
               kind(v[0]), kind(v[1]), kind(v[2]), kind(v[3]), "r"(barrier)          \
               : "memory")
__device__ inline void send(uint32_t target, const float* v, uint32_t barrier) { CVL_SEND("f32", "f"); }
__device__ inline void send(uint32_t target, const int* v, uint32_t barrier) { CVL_SEND("s32", "r"); }
#undef CVL_SEND

}  // namespace convlite::cuda::ptx
