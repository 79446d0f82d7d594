// A network's first convolution, in a 16-bit type, straight from the caller's picture in any layout.
//
// A block copies the patch under its tile to shared memory as pixels of four channels. One multiply step then covers
// four taps. A tile is 16 pixels wide, and each warp has two of its rows.
#pragma once

#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/mma.cuh"

namespace convlite::cuda {

inline constexpr int kStemTileWidth = 16;
inline constexpr int kStemChannels = 4;
inline constexpr int kStemMostThreads = 256;
/// A step's vectors of weights for one band.
inline constexpr int kStemStepVectors = 64;

/// Without a pool, its window is a single pixel.
struct StemAxis {
  DeviceAxis conv;
  DeviceAxis pool;
  int tile_outputs;

  /// The convolution's first output that tile number `tile` computes.
  __device__ int start(int tile) const { return pool.source(tile * tile_outputs, 0); }
};

struct StemParameters {
  Destination destination;
  PixelGrid tiles;
  StemAxis rows;
  StemAxis columns;
  StridedFloats input;
  Divisor patch_width;
  Divisor window_width;
  Divisor tile_columns;
  const uint4* weights;
  const float* bias;
  int tile_count;
  int patch_pixels;
  int channels;
  int filters;
  int steps;
  bool pools;
  bool weights_are_constant;
};

/// Requests `kAtOnce` pixels for each thread before it uses any. A picture's offsets fit 32 bits.
template <class T, class Bits, int kAtOnce>
__device__ void load_patch(const StemParameters& p, int image, int top, int left, uint2* patch) {
  const Bits* picture = static_cast<const Bits*>(p.input.data) + image * p.input.strides[0];
  const auto pair = [](uint32_t low, uint32_t high) {
    return sizeof(Bits) == 4 ? pack_pair<T>(__uint_as_float(low), __uint_as_float(high)) : low | high << 16;
  };
#pragma unroll 1
  for (int first = threadIdx.x; first < p.patch_pixels; first += kAtOnce * blockDim.x) {
    uint32_t bits[kAtOnce][kStemChannels];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      int y = min(first + i * int(blockDim.x), p.patch_pixels - 1);
      const int x = left + p.patch_width.peel(y);
      const int channels = p.rows.conv.holds(top + y) && p.columns.conv.holds(x) ? p.channels : 0;
      const int offset = (top + y) * int(p.input.strides[2]) + x * int(p.input.strides[3]);
#pragma unroll
      for (int c = 0; c < kStemChannels; ++c)
        bits[i][c] = ptx::load_global_if<Bits>(c < channels, picture + (offset + c * int(p.input.strides[1])));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int index = first + i * blockDim.x;
      if (index < p.patch_pixels) patch[index] = {pair(bits[i][0], bits[i][1]), pair(bits[i][2], bits[i][3])};
    }
  }
}

template <class T, int kBands>
class StemTile {
 public:
  __device__ StemTile(const StemParameters& p, int tile)
      : p_(p), at_(p.tiles.position(tile)), top_(p.rows.start(at_.y)), left_(p.columns.start(at_.x)) {}

  __device__ void load(uint2* patch) const {
    const int top = p_.rows.conv.source(top_, 0);
    const int left = p_.columns.conv.source(left_, 0);
    const auto load_as = [&]<class Bits>(Bits) {
      p_.patch_pixels <= 2 * blockDim.x ? load_patch<T, Bits, 2>(p_, at_.image, top, left, patch)
                                        : load_patch<T, Bits, 6>(p_, at_.image, top, left, patch);
    };
    p_.input.dtype == DType::F32 ? load_as(uint32_t{}) : load_as(uint16_t{});
  }

  /// The arguments are shared addresses. A tap past the window's end has an offset that reaches past the patch, where
  /// one pixel of zeros lies.
  __device__ __forceinline__ void multiply(uint32_t weights, uint32_t tap_offsets, uint32_t patch) {
    const int lane = threadIdx.x % 32;
    const uint32_t zeros = ptx::keep(patch + 8 * p_.patch_pixels);
    uint32_t windows[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int pixel = (first_row() + i / 2) * p_.rows.conv.stride * p_.patch_width.value +
                        (lane / 4 + i % 2 * 8) * p_.columns.conv.stride;
      windows[i] = ptx::keep(patch + 8 * pixel + lane % 2 * 4);
    }
    weights = ptx::keep(weights + lane * 16);
    tap_offsets = ptx::keep(tap_offsets + lane % 4 / 2 * 4);
#pragma unroll 1
    for (int left = p_.steps; left > 0; --left, weights += kBands * kStemStepVectors * 16, tap_offsets += 16) {
      const uint32_t offsets[] = {ptx::load_shared_word(tap_offsets), ptx::load_shared_word(tap_offsets + 8)};
      uint4 b[2 * kBands];
#pragma unroll
      for (int half = 0; half < 2 * kBands; ++half) b[half] = ptx::load_shared(weights + half * 32 * 16);
      uint32_t a[2][4];
#pragma unroll
      for (int i = 0; i < 8; ++i)
        a[i / 4][i % 4] = ptx::load_shared_word(min(windows[i / 4 * 2 + i % 2] + offsets[i / 2 % 2], zeros));
#pragma unroll
      for (int i = 0; i < 4 * kBands; ++i) {
        const int row = i / (2 * kBands);
        const int half = i % (2 * kBands);
        ptx::mma<T>(sums_[row] + 8 * half, a[row], b[half].x, b[half].y);
        ptx::mma<T>(sums_[row] + 8 * half + 4, a[row], b[half].z, b[half].w);
      }
    }
  }

  /// The sums do not start from the bias: the compiler would shuffle its copies in every step.
  __device__ __forceinline__ void activate_sums(const float* bias) {
    float biases[kBands * kBandSums];
    start_sums(biases, bias);
#pragma unroll
    for (int i = 0; i < 2 * kBands * kBandSums; ++i) sums_[i % 2][i / 2] += biases[i / 2];
    with_activation(p_.destination.functions[0], [&](auto apply) {
#pragma unroll
      for (int i = 0; i < 2 * kBands * kBandSums; ++i) sums_[i % 2][i / 2] = apply(sums_[i % 2][i / 2]);
    });
  }

  __device__ __forceinline__ void store() const {
    const int x = left_ + threadIdx.x % 32 / 4;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto pixel = [&](int column) {
        return p_.destination.pixel({at_.image, top_ + first_row() + row, column});
      };
      Epilogue<T, kBands>(p_.destination, pixel(x), pixel(x + 8), first_filter(), p_.filters, 0).store(sums_[row]);
    }
  }

  /// Leaves the results in `results`, with minus infinity for the pool's padding.
  __device__ __forceinline__ void stage(uint4* results) const {
    const uint32_t lowest = pack_pair<T>(-INFINITY, -INFINITY);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int y = first_row() + i / 2;
      const int x = threadIdx.x % 32 / 4 + i % 2 * 8;
      const bool exists = p_.rows.pool.holds(top_ + y) && p_.columns.pool.holds(left_ + x);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        results[result_index(y, x, band * 4 + threadIdx.x % 4)] =
            exists ? pack_sums<T>(sums_[i / 2], band, i % 2) : uint4{lowest, lowest, lowest, lowest};
      }
    }
  }

  /// The window is at most 3 by 3, with a stride of 2.
  __device__ __forceinline__ void pool(const uint4* results) const {
    using Pair = std::conditional_t<std::is_same_v<T, f16>, __half2, __nv_bfloat162>;
    const int vector = threadIdx.x % kVectors;
    const int channel = first_filter() + 8 * vector;
    for (int item = threadIdx.x / kVectors; item < p_.rows.tile_outputs * p_.columns.tile_outputs;
         item += blockDim.x / kVectors) {
      int y = item;
      const int x = p_.tile_columns.peel(y);
      const uint4* const columns[] = {results + result_index(2 * y, 2 * x, vector),
                                      results + result_index(2 * y, 2 * x + 1, vector)};
      Pair largest[4];
#pragma unroll
      for (int tap = 0; tap < 9; ++tap) {
        if (tap > 0 && (tap / 3 >= p_.rows.pool.size || tap % 3 >= p_.columns.pool.size)) continue;
        const uint4 v = columns[tap % 3 % 2][(tap / 3 * kStemTileWidth + tap % 3 / 2 * 2) * kVectors];
        const auto* pairs = reinterpret_cast<const Pair*>(&v);
#pragma unroll
        for (int i = 0; i < 4; ++i) largest[i] = tap == 0 ? pairs[i] : __hmax2_nan(largest[i], pairs[i]);
      }
      const int pixel =
          p_.destination.pixel({at_.image, at_.y * p_.rows.tile_outputs + y, at_.x * p_.columns.tile_outputs + x});
      ptx::store_global_if(pixel >= 0 && channel < p_.filters,
                           static_cast<T*>(p_.destination.data) + pixel * p_.destination.pitch + channel,
                           *reinterpret_cast<const uint4*>(largest));
    }
  }

 private:
  static constexpr int kVectors = 4 * kBands;

  static __device__ int first_row() { return threadIdx.x / 32 * 2; }
  static __device__ int first_filter() { return blockIdx.y * kBands * kBandChannels; }
  /// Odd columns swap their bands, so that neighbours fall in different banks.
  static __device__ int result_index(int y, int x, int vector) {
    return (y * kStemTileWidth + x) * kVectors + (vector ^ (x % kBands * 4));
  }

  const StemParameters& p_;
  PixelGrid::Position at_;
  int top_;
  int left_;
  float sums_[2][kBands * kBandSums] = {};
};

template <class T, int kBands>
__global__ void __launch_bounds__(kStemMostThreads, 4 / kBands) stem_conv(const __grid_constant__ StemParameters p) {
  __shared__ __align__(16) float bias[kBands * kBandChannels];
  extern __shared__ uint4 weights[];
  uint4* const results = weights + kBands * p.steps * kStemStepVectors;
  int* const tap_offsets = reinterpret_cast<int*>(results + (p.pools ? blockDim.x * 4 * kBands : 0));
  uint2* const patch = reinterpret_cast<uint2*>(tap_offsets + 4 * p.steps);

  ptx::release_next_kernel();
  if (!p.weights_are_constant) ptx::await_previous_kernel();
  const int bands = min(kBands, ceil_div(p.filters, int{kBandChannels}) - int(blockIdx.y) * kBands);
  const uint4* own_weights = p.weights + blockIdx.y * kBands * p.steps * kStemStepVectors;
  for (int band = 0; band < bands; ++band) {
    for (int i = threadIdx.x; i < p.steps * kStemStepVectors; i += blockDim.x) {
      const int target = (i / kStemStepVectors * kBands + band) * kStemStepVectors + i % kStemStepVectors;
      ptx::copy_async(ptx::shared_address(weights + target), own_weights + band * p.steps * kStemStepVectors + i);
    }
  }
  if (threadIdx.x < kBands * kBandChannels)
    bias[threadIdx.x] = p.bias[blockIdx.y * kBands * kBandChannels + threadIdx.x];
  ptx::commit_copies();
  for (int tap = threadIdx.x; tap < 4 * p.steps; tap += blockDim.x) {
    int y = tap;
    const int x = p.window_width.peel(y);
    tap_offsets[tap] =
        8 * (y < p.rows.conv.size ? y * p.rows.conv.dilation * p.patch_width.value + x * p.columns.conv.dilation
                                  : p.patch_pixels);
  }
  if (threadIdx.x == 0) patch[p.patch_pixels] = {};
  ptx::await_previous_kernel();

#pragma unroll 1
  for (int index = blockIdx.x; index < p.tile_count; index += gridDim.x) {
    StemTile<T, kBands> tile(p, index);
    tile.load(patch);
    ptx::await_copies<0>();
    __syncthreads();
    tile.multiply(ptx::shared_address(weights), ptx::shared_address(tap_offsets), ptx::shared_address(patch));
    tile.activate_sums(bias);
    p.pools ? tile.stage(results) : tile.store();
    __syncthreads();
    if (p.pools) tile.pool(results);
  }
}

}  // namespace convlite::cuda
