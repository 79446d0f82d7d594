// The epilogue of the matrix kernels on 8-bit operands.
#pragma once

#include "cuda/conv/byte_staging.cuh"
#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/requantise.cuh"

namespace convlite::cuda {

/// Starts vector `index` of some `Coefficients::lines` on its way to the shared address `lines`. There the vectors that
/// neighbouring lanes read together are adjacent.
__device__ __forceinline__ void fetch_coefficients(uint32_t lines, const float* source, int index) {
  ptx::copy_common_async(lines + ((index & ~15) + index % 4 * 4 + index / 4 % 4) * 16, source + 4 * index);
}

/// `lines` is the shared address of the first band's coefficients.
template <int kCount>
__device__ __forceinline__ void scale_sums(const int* sums, uint32_t lines, float (&values)[kCount]) {
#pragma unroll
  for (int half = 0; half < kCount / 8; ++half) {
    const uint32_t own = lines + threadIdx.x % 4 * 16 + half / 2 * kBandCoefficientBytes + half % 2 * 64;
    float scales[4];
    float biases[4];
    unpack<float>(ptx::load_shared(own), scales);
    unpack<float>(ptx::load_shared(own + 128), biases);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int index = sum_index(half / 2, i / 4, half % 2 * 4 + i % 4);
      values[index] = float(sums[index]) * scales[i % 4] + biases[i % 4];
    }
  }
}

/// The eight channels that a thread has of one pixel and band, as unsigned bytes.
__device__ __forceinline__ uint2 pack_byte_sums(const float* values, int band, int row) {
  const auto at = [&](int channel) { return values[sum_index(band, row, channel)]; };
  return {pack_bytes(at(0), at(1), at(2), at(3)), pack_bytes(at(4), at(5), at(6), at(7))};
}

/// Adds `residual`'s real values, from the eight bytes that a thread has of one pixel and band.
__device__ __forceinline__ void add_byte_residual(float* values, int band, int row, uint2 bytes, const ByteGrid& grid) {
#pragma unroll
  for (int i = 0; i < 8; ++i)
    values[sum_index(band, row, i)] += centred_byte(i < 4 ? bytes.x : bytes.y, i % 4, grid.zero) * grid.scale;
}

template <int kBands>
class Epilogue<uint8_t, kBands> {
 public:
  using Sums = int[kBands * kBandSums];
  using Values = float[kBands * kBandSums];

  __device__ Epilogue(const Destination& to, int upper, int lower, int first_channel, int end_channel, uint32_t staging)
      : to_(to),
        first_channel_(first_channel),
        end_channel_(end_channel),
        staging_(staging),
        lines_(staging + ByteStaging<kBands>::kBytes),
        pixels_{threadIdx.x % 2 == 0 ? upper : lower} {}

  /// Starts the coefficients and the residual on their way.
  __device__ void fetch_residual() const {
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kBands * kBandCoefficientBytes / 16; first += 32) {
      if (kBands > 1 || lane() < 16)
        fetch_coefficients(lines_ + first * 16, to_.coefficients.lines + 2 * first_channel_ + 4 * first, lane());
    }
    if (to_.residual != nullptr)
      staging_.fetch(static_cast<const uint8_t*>(to_.residual) + first_channel_, to_.residual_pitch, pixels_,
                     end_channel_ - first_channel_);
    ptx::commit_copies();
  }

  __device__ __forceinline__ void finish(Sums& sums) const {
    if (to_.coefficients.borders != nullptr) correct_borders(sums);
    ptx::await_copies<0>();
    __syncwarp();
    // The usual case has code of its own: jumping over the others' would miss the instruction cache in every band.
    if (to_.requantisation.is_linear && to_.is_vectorised) [[likely]] {
      finish_bands<true>(sums);
    } else {
      finish_bands<false>(sums);
    }
  }

  __device__ __forceinline__ void store(const Values& values) const {
    __syncwarp();
    put<false>(values, 0);
    flush<false>();
  }

 private:
  template <bool kIsUsual>
  __device__ __forceinline__ void finish_bands(const Sums& sums) const {
    // As many bands at a time as the registers hold.
    constexpr int kPartBands = kBands == 2 || kBands == 8 ? 2 : 1;
#pragma unroll
    for (int first = 0; first < kBands; first += kPartBands) {
      float values[kPartBands * kBandSums];
      scale_sums(sums + first * kBandSums, lines_ + first * kBandCoefficientBytes, values);
      const auto add_residual = [&] {
#pragma unroll
        for (int i = 0; i < 2 * kPartBands; ++i)
          add_byte_residual(values, i / 2, i % 2, staging_.get(first + i / 2, i % 2), to_.requantisation.residual);
      };
      kIsUsual ? requantise_linear(to_.requantisation, values, add_residual)
               : requantise(to_.requantisation, values, add_residual);
      put<kIsUsual>(values, first);
    }
    flush<kIsUsual>();
  }

  /// Stores floats, or stages bytes.
  template <bool kIsUsual, int kCount>
  __device__ __forceinline__ void put(const float (&values)[kCount], int first_band) const {
    if (!kIsUsual && to_.widens) {
      const int channel = first_channel_ + first_band * kBandChannels + threadIdx.x % 4 * 8;
      return store_elements<float>(to_, {pixels_.of_row(lane() / 4), pixels_.of_row(lane() / 4 + 8)}, channel,
                                   end_channel_ - channel, values);
    }
#pragma unroll
    for (int i = 0; i < kCount / 8; ++i) staging_.put(first_band + i / 2, i % 2, pack_byte_sums(values, i / 2, i % 2));
  }

  template <bool kIsUsual>
  __device__ __forceinline__ void flush() const {
    if (!kIsUsual && to_.widens) return;
    __syncwarp();
    if (!kIsUsual && !to_.is_vectorised) return store_bytes();
    staging_.flush(static_cast<uint8_t*>(to_.data) + first_channel_, to_.pitch, pixels_, end_channel_ - first_channel_);
  }

  static __device__ int lane() { return threadIdx.x % 32; }

  /// From the staged results to any strides and type, half a warp to a channel.
  __device__ void store_bytes() const {
    const int pixel = pixels_.of_row(lane() % 16);
    if (pixel < 0) return;
    uint8_t* const target = static_cast<uint8_t*>(to_.data) + to_.offset(pixel) + first_channel_ * to_.strides[1];
    const int count = min(end_channel_ - first_channel_, kBands * kBandChannels);
#pragma unroll 1
    for (int first = lane() / 16 * 8; first < count; first += 16) {
      uint2 bytes = staging_.at(lane() % 16, first);
      bytes = {bytes.x ^ to_.requantisation.result.flip, bytes.y ^ to_.requantisation.result.flip};
      store_eight_bytes(target + first * to_.strides[1], to_.strides[1], bytes, count - first);
    }
  }

  __device__ __forceinline__ void correct_borders(Sums& sums) const {
    const Coefficients& c = to_.coefficients;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const PixelGrid::Position at = to_.grid.position(max(pixels_.of_row(lane() / 4 + 8 * row), 0));
      const int index = c.rows.of(at.y) * c.columns.count + c.columns.of(at.x);
      const int4* line = reinterpret_cast<const int4*>(c.borders + int64_t(index) * c.padded_filters + first_channel_) +
                         threadIdx.x % 4 * 2;
#pragma unroll
      for (int half = 0; half < 2 * kBands; ++half) {
        const int4 v = line[half / 2 * 8 + half % 2];
        const int terms[] = {v.x, v.y, v.z, v.w};
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[sum_index(half / 2, row, half % 2 * 4 + i)] += terms[i];
      }
    }
  }

  const Destination& to_;
  int first_channel_;
  int end_channel_;
  ByteStaging<kBands> staging_;
  uint32_t lines_;
  WarpPixels pixels_;
};

}  // namespace convlite::cuda
