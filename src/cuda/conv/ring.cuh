// A ring of shared-memory stages between one loading thread and the warps that read them.
#pragma once

#include "cuda/ptx/hopper.cuh"

namespace convlite::cuda {

/// Where a ring lies, in bytes from the start of shared memory. Each stage has a "full" and then an "empty" barrier.
struct RingLayout {
  int barriers;
  int data;
  int stages;
  int stage_bytes;
};
inline constexpr int kBarrierPairBytes = 16;

/// One side's position in a ring.
class Ring {
 public:
  __device__ Ring(const RingLayout& layout, uint32_t shared) : layout_(layout), shared_(shared) {}

  static __device__ void init_pair(uint32_t pair, int reading_warps) {
    ptx::init_barrier(pair, 1);
    ptx::init_barrier(pair + 8, reading_warps);
  }

  __device__ uint32_t data() const { return shared_ + layout_.data + stage_ * layout_.stage_bytes; }

  /// For the loader: waits until the stage is free, and returns the barrier on which its `bytes` must arrive.
  __device__ uint32_t claim(int bytes) const {
    if (laps_ > 0) ptx::await_phase(full() + 8, (laps_ - 1) & 1);
    ptx::arrive_expecting(full(), bytes);
    return full();
  }

  __device__ void await_data() const { ptx::await_phase(full(), laps_ & 1); }

  __device__ void advance() {
    if (++stage_ < layout_.stages) return;
    stage_ = 0;
    ++laps_;
  }

  /// For readers whose stages are loaded once and never released: goes back to the first.
  __device__ void rewind() { stage_ = laps_ = 0; }

  /// For a whole warp that has finished reading the stage before the current one.
  __device__ void release_previous() const {
    const int previous = (stage_ == 0 ? layout_.stages : stage_) - 1;
    if (threadIdx.x % 32 == 0) ptx::arrive(shared_ + layout_.barriers + previous * kBarrierPairBytes + 8);
  }

 private:
  __device__ uint32_t full() const { return shared_ + layout_.barriers + stage_ * kBarrierPairBytes; }

  const RingLayout& layout_;
  uint32_t shared_;
  int stage_ = 0;
  int laps_ = 0;
};

}  // namespace convlite::cuda
