// What the matrix kernels do with their sums: bias, activation, residual, conversion and store.
//
// A warp holds 16 pixels by kBands bands of 32 channels. Lane l has the pixels l / 4 and l / 4 + 8, and in each band
// the eight channels from 8·(l % 4); `FilterOrder` shuffles the filters to make that so. Its sums are ordered
// [band][channel pair][pixel][channel], as the matrix instructions leave them.
#pragma once

#include <bit>

#include "cuda/conv/requantisation.hpp"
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
      : grid{Divisor(problem.output().shape[3]), Divisor(problem.output().shape[2])},
        pixels(int(problem.output().shape.count() / problem.output().shape[1])),
        functions{shape.conv.epilogue.activation, shape.conv.epilogue.after_residual},
        widens(problem.output().dtype == DType::F32 && shape.dtype != DType::F32),
        is_vectorised(problem.output().dtype == shape.dtype &&
                      shape.filters * shape.element_bytes() % kVectorAlignment == 0 &&
                      satisfies(problem.output(), {Format::ChannelsLast, kVectorAlignment})),
        pitch(problem.output().pixel_pitch()),
        residual_pitch(shape.has_residual ? problem.input(ops::kResidual).pixel_pitch() : 0) {
    std::copy_n(problem.output().strides.begin(), 4, strides);
  }

  /// For an `IntegerConv` too. `pads_with_zeros` is as for `Coefficients`.
  Destination(const Problem& problem, const ConvShape& shape, Workshop& workshop, bool pads_with_zeros = true)
      : Destination(problem, shape) {
    if (!shape.integer) return;
    requantisation = Requantisation(*shape.integer, true);
    coefficients = Coefficients(problem, requantisation, pads_with_zeros, workshop);
  }

  Destination bound(const Call& call) const {
    Destination copy = *this;
    copy.data = call.output();
    copy.residual = call.input(ops::kResidual);
    return copy;
  }

  /// A pixel's index in the output, or -1 where it lies past an edge.
  __device__ int pixel(int index) const { return index < pixels ? index : -1; }
  __device__ int pixel(PixelGrid::Position at) const {
    const bool inside = at.x < grid.width.value && at.y < grid.height.value;
    return inside ? pixel((at.image * grid.height.value + at.y) * grid.width.value + at.x) : -1;
  }

  __device__ int64_t offset(int pixel) const {
    const auto [image, y, x] = grid.position(pixel);
    return image * strides[0] + y * strides[2] + x * strides[3];
  }

  PixelGrid grid;
  int pixels = 0;
  ops::Function functions[2];
  bool widens = false;  ///< The output is float32, though the multiplies are not.
  bool is_vectorised = false;
  int64_t pitch = 0;  ///< If it is vectorised.
  int64_t residual_pitch = 0;
  void* data = nullptr;
  const void* residual = nullptr;
  int64_t strides[4] = {};
  Requantisation requantisation;
  Coefficients coefficients;
};

inline constexpr int kBandSums = 16;

template <class T>
using SumOf = std::conditional_t<sizeof(T) == 1, int, float>;

/// Four sums on their way to be added to others.
template <class Sum>
__device__ __forceinline__ uint4 to_vector(const Sum* sums) {
  const auto bits = [&](int i) { return std::bit_cast<uint32_t>(sums[i]); };
  return {bits(0), bits(1), bits(2), bits(3)};
}

template <class Sum>
__device__ __forceinline__ void add_vector(Sum* sums, uint4 vector) {
  const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += std::bit_cast<Sum>(words[i]);
}

__device__ constexpr int sum_index(int band, int row, int channel) {
  return band * kBandSums + channel / 2 * 4 + row * 2 + channel % 2;
}

/// `bias` is that of the warp's first band.
template <int kCount>
__device__ __forceinline__ void start_sums(float (&sums)[kCount], const float* bias) {
  const float4* own = reinterpret_cast<const float4*>(bias) + threadIdx.x % 4 * 2;
#pragma unroll
  for (int i = 0; i < kCount; i += 8) {
    const float4 v = own[i / 16 * 8 + i / 8 % 2];
    sums[i] = sums[i + 2] = v.x;
    sums[i + 1] = sums[i + 3] = v.y;
    sums[i + 4] = sums[i + 6] = v.z;
    sums[i + 5] = sums[i + 7] = v.w;
  }
}

/// Integer sums get their bias once they are scaled.
template <int kCount>
__device__ __forceinline__ void start_sums(int (&sums)[kCount], const float* /*bias*/) {
#pragma unroll
  for (int& sum : sums) sum = 0;
}

/// Vector `part` of the eight channels that a thread has of one pixel and band.
template <class T>
__device__ __forceinline__ uint4 pack_sums(const float* sums, int band, int row, int part = 0) {
  float v[kVectorLanes<T>];
#pragma unroll
  for (int i = 0; i < kVectorLanes<T>; ++i) v[i] = sums[sum_index(band, row, part * kVectorLanes<T> + i)];
  return pack<T>(v);
}

/// The two functions of an epilogue, with `add_residual()` between them if there is a residual.
template <int kCount, class AddResidual>
__device__ __forceinline__ void apply_functions(const ops::Function (&functions)[2], bool has_residual,
                                                float (&sums)[kCount], AddResidual add_residual) {
  // A loop, so that the activations' code stands only once.
  ops::Function function = functions[0];
#pragma unroll 1
  for (bool is_last = !has_residual && functions[1].kind == ops::Function::Kind::Identity;; is_last = true) {
    activate(function, sums);
    if (is_last) return;
    if (has_residual) add_residual();
    function = functions[1];
  }
}

/// Stores a thread's sums, from `channel` on, with any strides.
template <class Out, int kCount>
__device__ __forceinline__ void store_elements(const Destination& to, const int (&pixels)[2], int channel,
                                               int channels_left, const float (&sums)[kCount]) {
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const int64_t step = to.strides[1];
    Out* target = static_cast<Out*>(to.data) + to.offset(pixels[row]) + channel * step;
    const int limit = pixels[row] >= 0 ? channels_left : 0;
#pragma unroll
    for (int band = 0; band < kCount / kBandSums; ++band, target += (kBandChannels - 8) * step) {
#pragma unroll
      for (int i = 0; i < 8; ++i, target += step) {
        if (band * kBandChannels + i < limit) *target = Out(sums[sum_index(band, row, i)]);
      }
    }
  }
}

/// One thread's part in finishing a warp's tile.
template <class T, int kBands>
class Epilogue {
 public:
  using Sums = float[kBands * kBandSums];

  /// The pixels are as `Destination::pixel` gives them. The tile's channels run from `first_channel`, and stop at
  /// `end_channel`. `staging` is the warp's shared memory for the residual.
  __device__ Epilogue(const Destination& to, int upper, int lower, int first_channel, int end_channel, uint32_t staging)
      : to_(to),
        channel_(first_channel + threadIdx.x % 4 * 8),
        channels_left_(end_channel - channel_),
        staging_(staging + threadIdx.x % 32 * 16),
        pixels_{upper, lower} {}

  /// Starts the residual on its way, so that it arrives during the multiplies.
  __device__ void fetch_residual() const {
    if (to_.residual == nullptr) return;
    each_vector(static_cast<const T*>(to_.residual), to_.residual_pitch,
                [&](const T* source, bool exists, int band, int row, int part) {
                  ptx::copy_async_if(exists, slot(band, row, part), source);
                });
    ptx::commit_copies();
  }

  __device__ void finish(Sums& sums) const {
    apply_functions(to_.functions, to_.residual != nullptr, sums, [&] { add_residual(sums); });
    store(sums);
  }

  __device__ void store(const Sums& sums) const {
    if (to_.is_vectorised) [[likely]] {
      each_vector(static_cast<T*>(to_.data), to_.pitch, [&](T* target, bool exists, int band, int row, int part) {
        ptx::store_global_if(exists, target, pack_sums<T>(sums, band, row, part));
      });
    } else if (sizeof(T) == 4 || to_.widens) {
      store_elements<float>(to_, pixels_, channel_, channels_left_, sums);
    } else {
      store_elements<T>(to_, pixels_, channel_, channels_left_, sums);
    }
  }

 private:
  static constexpr int kLanes = kVectorLanes<T>;
  static constexpr int kParts = 8 / kLanes;

  __device__ uint32_t slot(int band, int row, int part) const {
    return staging_ + ((band * 2 + row) * kParts + part) * 32 * 16;
  }

  /// Visits this thread's vectors in a channels-last tensor.
  template <class Element, class Visit>
  __device__ __forceinline__ void each_vector(Element* tensor, int64_t pitch, Visit visit) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      Element* const first = tensor + channel_ + uint32_t(pixels_[row]) * pitch;
      const int limit = pixels_[row] >= 0 ? channels_left_ : 0;
#pragma unroll
      for (int i = 0; i < kBands * kParts; ++i) {
        const int channel = i / kParts * kBandChannels + i % kParts * kLanes;
        visit(first + channel, channel < limit, i / kParts, row, i % kParts);
      }
    }
  }

  __device__ void add_residual(Sums& sums) const {
    ptx::await_copies<0>();
#pragma unroll
    for (int i = 0; i < 2 * kBands * kParts; ++i) {
      const int band = i / kParts / 2;
      const int row = i / kParts % 2;
      float v[kLanes];
      unpack<T>(ptx::load_shared(slot(band, row, i % kParts)), v);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) sums[sum_index(band, row, i % kParts * kLanes + lane)] += v[lane];
    }
  }

  const Destination& to_;
  int channel_;
  int channels_left_;
  uint32_t staging_;
  int pixels_[2];
};

}  // namespace convlite::cuda
