// One warp's 16 pixels of an 8-bit tensor, on their way between registers and device memory.
//
// A thread's eight channels of a band are only eight bytes, too few for device memory. So they pass through shared
// memory, as [pixel][channel], and move to and from device memory in whole rows.
#pragma once

#include "cuda/conv/shape.hpp"
#include "cuda/ptx/shared.cuh"

namespace convlite::cuda {

/// The warp's pixels, or -1: even lanes hold their upper one, and odd lanes their lower one.
struct WarpPixels {
  __device__ int of_row(int row) const { return __shfl_sync(~0U, own, row % 8 * 4 + row / 8); }

  int own;
};

/// The warp must meet between reaching it by threads and by rows.
template <int kBands>
class ByteStaging {
 public:
  static constexpr int kBytes = 16 * kBands * kBandChannels;

  __device__ explicit ByteStaging(uint32_t address) : address_(address) {}

  /// This thread's eight channels of its upper (0) or lower (1) pixel.
  __device__ uint2 get(int band, int row) const { return ptx::load_shared_pair(own_slot(band, row)); }
  __device__ void put(int band, int row, uint2 bytes) const { ptx::store_shared_pair(own_slot(band, row), bytes); }

  /// Any eight channels of any of the 16 pixels.
  __device__ uint2 at(int pixel, int channel) const { return ptx::load_shared_pair(address_ + offset(pixel, channel)); }

  /// Starts copying the vectors that hold `count` channels. `first` points to the first of those in pixel 0.
  __device__ __forceinline__ void fetch(const uint8_t* first, int64_t pitch, WarpPixels pixels, int count) const {
    each_vector(first, pitch, pixels, count,
                [](bool exists, const uint8_t* source, uint32_t slot) { ptx::copy_async_if(exists, slot, source); });
  }

  /// `count` is a multiple of 16.
  __device__ __forceinline__ void flush(uint8_t* first, int64_t pitch, WarpPixels pixels, int count) const {
    each_vector(first, pitch, pixels, count, [](bool exists, uint8_t* target, uint32_t slot) {
      ptx::store_global_if(exists, target, ptx::load_shared(slot));
    });
  }

 private:
  static constexpr int kRowVectors = 2 * kBands;

  /// Neighbouring pixels order their bands differently, so that one band of four pixels covers all the banks.
  static __device__ int offset(int pixel, int channel) {
    constexpr int kMixed = std::min(kBands, 4);
    return pixel * kBands * kBandChannels + (channel ^ pixel / (4 / kMixed) % kMixed * kBandChannels);
  }

  __device__ uint32_t own_slot(int band, int row) const {
    return address_ + (offset(threadIdx.x % 32 / 4, threadIdx.x % 4 * 8) ^ band * kBandChannels) + row * kBytes / 2;
  }

  template <class Byte, class Visit>
  __device__ __forceinline__ void each_vector(Byte* first, int64_t pitch, WarpPixels pixels, int count,
                                              Visit visit) const {
    const int vector = threadIdx.x % kRowVectors;
    const int own_row = threadIdx.x % 32 / kRowVectors;
#pragma unroll
    for (int row = 0; row < 16; row += 32 / kRowVectors) {
      const int pixel = pixels.of_row(row + own_row);
      visit(pixel >= 0 && 16 * vector < count, first + 16 * vector + uint32_t(pixel) * pitch,
            address_ + offset(row % 4 + own_row, 16 * vector) + row / 4 * kBytes / 4);
    }
  }

  uint32_t address_;
};

}  // namespace convlite::cuda
