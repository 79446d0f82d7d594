// What the matrix kernels do with their sums: bias, activation, residual, conversion and store.
//
// A warp holds 16 pixels by kBands bands of 32 channels. Lane l has the pixels l / 4 and l / 4 + 8, and in each band
// the eight channels from 8·(l % 4); `FilterOrder` shuffles the filters to make that so. Its sums are ordered
// [band][channel pair][pixel][channel], as the matrix instructions leave them.
#pragma once

#include "cuda/conv/shape.hpp"
#include "cuda/ptx/shared.cuh"
#include "cuda/runtime/activation.cuh"
#include "cuda/runtime/divisor.hpp"
#include "cuda/runtime/numbers.cuh"

namespace convlite::cuda {

/// Numbers output positions in rows. The grid may be wider and taller than the output; the surplus is not stored.
struct PixelGrid {
  Divisor width;
  Divisor height;

  struct Position {
    int image;
    int y;
    int x;
  };
  __device__ Position position(int index) const {
    const int x = width.peel(index);
    const int y = height.peel(index);
    return {index, y, x};
  }
};

struct Destination {
  Destination() = default;
  Destination(const Problem& problem, const ConvShape& shape)
      : images(shape.images),
        height(shape.out_height),
        width(shape.out_width),
        functions{shape.conv.epilogue.activation, shape.conv.epilogue.after_residual},
        widens(problem.output().dtype != shape.dtype),
        is_vectorised(!widens && satisfies(problem.output(), {Format::ChannelsLast, kVectorAlignment})),
        residual_pitch(shape.has_residual ? problem.input(ops::kResidual).pixel_pitch() : 0) {
    std::copy_n(problem.output().strides.begin(), 4, strides);
  }

  Destination bound(const Call& call) const {
    Destination copy = *this;
    copy.data = call.output();
    copy.residual = call.input(ops::kResidual);
    return copy;
  }

  int images = 0;
  int height = 0;
  int width = 0;
  ops::Function functions[2];
  bool widens = false;  ///< The output is float32, though the multiplies are not.
  bool is_vectorised = false;
  int64_t residual_pitch = 0;
  int64_t strides[4] = {};
  void* data = nullptr;
  const void* residual = nullptr;
};

inline constexpr int kBandSums = 16;

/// Shared memory for one thread's share of a band's residual.
template <class T>
inline constexpr int kResidualBytes = kBandSums * sizeof(T);

/// `bias` is that of the warp's first band. Null starts from zero.
template <int kCount>
__device__ __forceinline__ void start_sums(float (&sums)[kCount], const float* bias) {
#pragma unroll
  for (int i = 0; i < kCount; i += 8) {
    const float4 v = bias != nullptr
                         ? reinterpret_cast<const float4*>(bias)[i / 16 * 8 + threadIdx.x % 4 * 2 + i / 8 % 2]
                         : float4{};
    sums[i] = sums[i + 2] = v.x;
    sums[i + 1] = sums[i + 3] = v.y;
    sums[i + 4] = sums[i + 6] = v.z;
    sums[i + 5] = sums[i + 7] = v.w;
  }
}

/// One thread's part in finishing a warp's tile.
template <class T, int kBands>
class Epilogue {
 public:
  /// The tile's channels run from `first_channel`, and stop at `end_channel`. Only the `bands` in the mask are
  /// finished. `staging` is this thread's first 16 bytes for the residual, and the next lie `staging_step` apart.
  __device__ Epilogue(const Destination& to, PixelGrid::Position upper, PixelGrid::Position lower, int first_channel,
                      int end_channel, uint32_t bands, uint32_t staging, int staging_step)
      : to_(to),
        channel_(first_channel + threadIdx.x % 4 * 8),
        channels_left_(end_channel - channel_),
        bands_(bands),
        staging_(staging),
        staging_step_(staging_step),
        positions_{upper, lower} {}

  /// Starts the residual on its way, so that it arrives during the multiplies.
  __device__ void fetch_residual() const {
    if (to_.residual == nullptr) return;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto [image, y, x] = positions_[row];
      if (!is_inside(row)) continue;
      const T* source = static_cast<const T*>(to_.residual) +
                        ((image * to_.height + y) * to_.width + x) * to_.residual_pitch + channel_;
      each_vector([&](int band, int part, int first) {
        if (first >= channels_left_) return;
        ptx::copy_async(slot(band, row, part), source + first, min(channels_left_ - first, kLanes) * sizeof(T));
      });
    }
    ptx::commit_copies();
  }

  __device__ void finish(float (&sums)[kBands * kBandSums]) const {
    // A loop, so that the activations' code stands only once.
#pragma unroll 1
    for (int pass = 0; pass < 2; ++pass) {
      if (pass == 1) {
        if (to_.residual == nullptr && to_.functions[1].kind == ops::Function::Kind::Identity) break;
        add_residual(sums);
      }
      with_activation(to_.functions[pass], [&](auto apply) {
        each_band([&](int band) {
#pragma unroll
          for (int i = 0; i < kBandSums; ++i) sums[band * kBandSums + i] = apply(sums[band * kBandSums + i]);
        });
      });
    }
    if (to_.is_vectorised && (channels_left_ <= 0 || channels_left_ % kLanes == 0)) {
      store_vectors(sums);
    } else if (sizeof(T) == 4 || to_.widens) {
      store_elements<float>(sums);
    } else {
      store_elements<T>(sums);
    }
  }

 private:
  static constexpr int kLanes = kVectorLanes<T>;
  static constexpr int kParts = 8 / kLanes;

  static __device__ constexpr int sum_index(int band, int row, int channel) {
    return band * kBandSums + channel / 2 * 4 + row * 2 + channel % 2;
  }

  __device__ bool is_inside(int row) const {
    return positions_[row].x < to_.width && positions_[row].y < to_.height && positions_[row].image < to_.images;
  }

  __device__ int64_t offset(int row) const {
    const auto [image, y, x] = positions_[row];
    return image * to_.strides[0] + y * to_.strides[2] + x * to_.strides[3];
  }

  __device__ uint32_t slot(int band, int row, int part) const {
    return staging_ + ((band * 2 + row) * kParts + part) * staging_step_;
  }

  template <class Visit>
  __device__ __forceinline__ void each_band(Visit visit) const {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      if ((bands_ >> band & 1) != 0) visit(band);
    }
  }

  /// Visits each vector of one pixel, with its first channel counted from this thread's.
  template <class Visit>
  __device__ __forceinline__ void each_vector(Visit visit) const {
    each_band([&](int band) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) visit(band, part, band * kBandChannels + part * kLanes);
    });
  }

  __device__ void add_residual(float (&sums)[kBands * kBandSums]) const {
    if (to_.residual == nullptr) return;
    ptx::await_copies<0>();
    each_vector([&](int band, int part, int) {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        float v[kLanes];
        unpack<T>(ptx::load_shared(slot(band, row, part)), v);
#pragma unroll
        for (int i = 0; i < kLanes; ++i) sums[sum_index(band, row, part * kLanes + i)] += v[i];
      }
    });
  }

  __device__ void store_vectors(const float (&sums)[kBands * kBandSums]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      T* target = static_cast<T*>(to_.data) + offset(row) + channel_;
      const int limit = is_inside(row) ? channels_left_ : 0;
      each_vector([&](int band, int part, int first) {
        float v[kLanes];
#pragma unroll
        for (int i = 0; i < kLanes; ++i) v[i] = sums[sum_index(band, row, part * kLanes + i)];
        if (first < limit) *reinterpret_cast<uint4*>(target + first) = pack<T>(v);
      });
    }
  }

  template <class Out>
  __device__ void store_elements(const float (&sums)[kBands * kBandSums]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int64_t step = to_.strides[1];
      Out* const first = static_cast<Out*>(to_.data) + offset(row) + channel_ * step;
      const int limit = is_inside(row) ? channels_left_ : 0;
      each_band([&](int band) {
        Out* target = first + band * kBandChannels * step;
#pragma unroll
        for (int i = 0; i < 8; ++i, target += step) {
          if (band * kBandChannels + i < limit) *target = Out(sums[sum_index(band, row, i)]);
        }
      });
    }
  }

  const Destination& to_;
  int channel_;
  int channels_left_;
  uint32_t bands_;
  uint32_t staging_;
  int staging_step_;
  PixelGrid::Position positions_[2];
};

}  // namespace convlite::cuda
