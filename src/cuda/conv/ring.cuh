// A ring of shared-memory stages between one loading thread, or several warps, and the warps that read them.
#pragma once

#include "cuda/ptx/hopper.cuh"

namespace convlite::cuda {

/// Where a ring lies, in bytes from the start of shared memory. Each stage has a "full" and then an "empty" barrier.
struct RingLayout {
  int barriers;
  int data;
  int stages;
  int stage_bytes;
  /// Where both sides use ordinary accesses, every lane arrives for its own, and not one for its warp. Only that order
  /// is one that compute-sanitizer can follow.
  bool counts_lanes = false;
};
inline constexpr int kBarrierPairBytes = 16;

/// One side's position in a ring.
class Ring {
 public:
  __device__ Ring(const RingLayout& layout, uint32_t shared) : layout_(layout), shared_(shared) {}

  static __device__ void init_pair(uint32_t pair, int readers, int loaders = 1) {
    ptx::init_barrier(pair, loaders);
    ptx::init_barrier(pair + 8, readers);
  }

  __device__ int stage() const { return stage_; }
  __device__ uint32_t data() const { return shared_ + layout_.data + stage_ * layout_.stage_bytes; }

  /// For the loader: waits until the stage is free, and returns the barrier on which its `bytes` must arrive.
  __device__ uint32_t claim(int bytes) const {
    await_room();
    ptx::arrive_expecting(full(), bytes);
    return full();
  }

  __device__ void await_room() const { ptx::await_phase(full() + 8, parity_ ^ 1); }

  /// For each thread that fills its part of the stage by ordinary stores and `copy_async`.
  __device__ void publish_copies() const {
    ptx::expect_own_copies(full());
    ptx::arrive_if(true, full());
  }

  __device__ void await_data() const { ptx::await_phase(full(), parity_); }

  __device__ void advance() {
    const bool wraps = ++stage_ == layout_.stages;
    stage_ = wraps ? 0 : stage_;
    parity_ ^= uint32_t(wraps);
  }

  /// For a reading warp: moves on from a stage that its last products may still be reading.
  __device__ void leave() {
    held_ = threadIdx.x % 32 == 0 ? full() + 8 : 0;
    advance();
  }

  /// For a reading warp that has finished with the stage.
  __device__ void finish() {
    ptx::arrive_if(arrives(), full() + 8);
    advance();
  }

  /// Hands back the stage that was left, if there is one.
  __device__ void release() {
    ptx::arrive_if(held_ != 0, held_);
    held_ = 0;
  }

 private:
  __device__ bool arrives() const { return layout_.counts_lanes || threadIdx.x % 32 == 0; }
  __device__ uint32_t full() const { return shared_ + layout_.barriers + stage_ * kBarrierPairBytes; }

  const RingLayout& layout_;
  uint32_t shared_;
  int stage_ = 0;
  uint32_t parity_ = 0;
  uint32_t held_ = 0;
};

}  // namespace convlite::cuda
