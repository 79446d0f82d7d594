// A network's first convolution, straight from the caller's picture in any layout.
//
// A block copies the patch under its tile to shared memory as pixels of four channels, and a table says where
// each word of a multiply step lies in a window. A tile is 16 pixels wide, and each warp has two of its rows.
#pragma once

#include "cuda/conv/filters.hpp"
#include "cuda/conv/integer_epilogue.cuh"
#include "cuda/conv/split_float.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/mma.cuh"

namespace convlite::cuda {

inline constexpr int kStemTileWidth = 16;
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
  ByteGrid input_grid;
  Divisor patch_width;
  Divisor window_width;
  Divisor tap_words;
  Divisor tile_columns;
  const uint4* weights;
  const float* bias;
  int tile_count;
  int patch_pixels;
  int staging_vectors;
  int channels;
  int filters;
  int steps;
  bool pools;
  bool weights_are_constant;
};

template <class T>
using StemPixel = std::conditional_t<sizeof(T) == 1, uint32_t, std::conditional_t<sizeof(T) == 2, uint2, uint4>>;

/// From the channels' bits as they were loaded, which are zeros outside the picture.
template <class T, class Bits>
__device__ __forceinline__ StemPixel<T> make_pixel(const uint32_t (&bits)[kStemChannels], bool is_inside,
                                                   const ByteGrid& grid) {
  if constexpr (sizeof(T) == 4) {
    return {bits[0], bits[1], bits[2], bits[3]};
  } else if constexpr (sizeof(T) == 2) {
    const auto pair = [](uint32_t low, uint32_t high) {
      return sizeof(Bits) == 4 ? pack_pair<T>(__uint_as_float(low), __uint_as_float(high)) : low | high << 16;
    };
    return {pair(bits[0], bits[1]), pair(bits[2], bits[3])};
  } else if constexpr (sizeof(Bits) == 1) {
    return is_inside ? bits[0] | bits[1] << 8 | bits[2] << 16 | bits[3] << 24 : uint32_t(grid.zero) * 0x01010101U;
  } else {
    const auto step = [&](int channel) { return on_grid(quotient(__uint_as_float(bits[channel]), grid), grid); };
    return pack_bytes(step(0), step(1), step(2), step(3));
  }
}

/// Requests `kAtOnce` pixels for each thread before it uses any. A picture's offsets fit 32 bits.
template <class T, class Bits, int kAtOnce>
__device__ void load_patch(const StemParameters& p, int image, int top, int left, StemPixel<T>* patch) {
  const Bits* picture = static_cast<const Bits*>(p.input.data) + image * p.input.strides[0];
#pragma unroll 1
  for (int first = threadIdx.x; first < p.patch_pixels; first += kAtOnce * blockDim.x) {
    uint32_t bits[kAtOnce][kStemChannels];
    bool is_inside[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      int y = min(first + i * int(blockDim.x), p.patch_pixels - 1);
      const int x = left + p.patch_width.peel(y);
      is_inside[i] = p.rows.conv.holds(top + y) && p.columns.conv.holds(x);
      const int channels = is_inside[i] ? p.channels : 0;
      const int offset = (top + y) * int(p.input.strides[2]) + x * int(p.input.strides[3]);
#pragma unroll
      for (int c = 0; c < kStemChannels; ++c)
        bits[i][c] = ptx::load_global_if<Bits>(c < channels, picture + (offset + c * int(p.input.strides[1])));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int index = first + i * blockDim.x;
      if (index < p.patch_pixels) patch[index] = make_pixel<T, Bits>(bits[i], is_inside[i], p.input_grid);
    }
  }
}

template <class T>
__device__ __forceinline__ uint4 largest_of(const uint4 (&taps)[9]) {
  using Pair = std::conditional_t<std::is_same_v<T, f16>, __half2, __nv_bfloat162>;
  uint4 largest = taps[0];
  auto* pairs = reinterpret_cast<Pair*>(&largest);
#pragma unroll
  for (int i = 4; i < 9 * 4; ++i) pairs[i % 4] = __hmax2_nan(pairs[i % 4], reinterpret_cast<const Pair*>(taps)[i]);
  return largest;
}

/// No instruction compares bytes, but the greatest 16-bit number has the greatest upper byte.
template <class T>
__device__ __forceinline__ uint2 largest_of(const uint2 (&taps)[9]) {
  const auto upper_bytes = [&](uint32_t uint2::* word, int shift) {
    uint32_t largest = taps[0].*word << shift;
#pragma unroll
    for (int tap = 1; tap < 9; tap += 2)
      largest = __vimax3_u16x2(largest, taps[tap].*word << shift, taps[tap + 1].*word << shift);
    return largest;
  };
  return {__byte_perm(upper_bytes(&uint2::x, 8), upper_bytes(&uint2::x, 0), 0x7351),
          __byte_perm(upper_bytes(&uint2::y, 8), upper_bytes(&uint2::y, 0), 0x7351)};
}

template <class T, int kBands>
class StemTile {
 public:
  /// Eight channels of results.
  using Eight = std::conditional_t<sizeof(T) == 1, uint2, uint4>;

  __device__ StemTile(const StemParameters& p, int tile)
      : p_(p), at_(p.tiles.position(tile)), top_(p.rows.start(at_.y)), left_(p.columns.start(at_.x)) {}

  __device__ void load(StemPixel<T>* patch) const {
    const int top = p_.rows.conv.source(top_, 0);
    const int left = p_.columns.conv.source(left_, 0);
    const auto load_as = [&]<class Bits>(Bits) {
      p_.patch_pixels <= 2 * blockDim.x ? load_patch<T, Bits, 2>(p_, at_.image, top, left, patch)
                                        : load_patch<T, Bits, 6>(p_, at_.image, top, left, patch);
    };
    sizeof(T) == 4 || p_.input.dtype == DType::F32 ? load_as(uint32_t{})
                                                   : load_as(std::conditional_t<kIsInteger, uint8_t, uint16_t>{});
  }

  /// The arguments are shared addresses. A tap past the window's end has an offset that reaches past the patch, where
  /// one pixel of zeros lies.
  __device__ __forceinline__ void multiply(uint32_t weights, uint32_t word_offsets, uint32_t patch) {
    const int lane = threadIdx.x % 32;
    const uint32_t zeros = ptx::keep(patch + kPixelBytes * p_.patch_pixels);
    uint32_t windows[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int pixel = (first_row() + i / 2) * p_.rows.conv.stride * p_.patch_width.value +
                        (lane / 4 + i % 2 * 8) * p_.columns.conv.stride;
      windows[i] = ptx::keep(patch + kPixelBytes * pixel);
    }
    Sums corrections = {};
    weights = ptx::keep(weights + lane * 16);
    word_offsets = ptx::keep(word_offsets + lane % 4 * 4);
#pragma unroll 1
    for (int left = p_.steps; left > 0; --left, weights += kBands * kStemStepVectors * 16, word_offsets += kStepBytes) {
      const uint32_t offsets[] = {ptx::load_shared_word(word_offsets),
                                  ptx::load_shared_word(word_offsets + kStepBytes / 2)};
      uint4 b[2 * kBands];
#pragma unroll
      for (int half = 0; half < 2 * kBands; ++half) b[half] = ptx::load_shared(weights + half * 32 * 16);
      uint32_t a[2][4];
#pragma unroll
      for (int i = 0; i < 8; ++i)
        a[i / 4][i % 4] = ptx::load_shared_word(min(windows[i / 4 * 2 + i % 2] + offsets[i / 2 % 2], zeros));
      multiply_step(a, b, corrections);
    }
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int row = 0; row < 2; ++row) add_corrections(sums_[row], corrections[row]);
    }
  }

  /// The sums do not start from the bias: the compiler would shuffle its copies in every step.
  /// `constants` are the biases, or an integer layer's coefficients.
  __device__ __forceinline__ void activate_sums(const float* constants) {
    auto& all = reinterpret_cast<float (&)[2 * kBands * kBandSums]>(values_);
    if constexpr (kIsInteger) {
#pragma unroll
      for (int row = 0; row < 2; ++row) scale_sums(sums_[row], ptx::shared_address(constants), values_[row]);
      requantise(p_.destination.requantisation, all, [] {});
    } else {
      float biases[kBands * kBandSums];
      start_sums(biases, constants);
#pragma unroll
      for (int i = 0; i < 2 * kBands * kBandSums; ++i) values_[i % 2][i / 2] = sums_[i % 2][i / 2] + biases[i / 2];
      activate(p_.destination.functions[0], all);
    }
  }

  __device__ __forceinline__ void store(uint32_t staging) const {
    staging += threadIdx.x / 32 * kBands * band_staging_bytes(1);
    const int x = left_ + threadIdx.x % 32 / 4;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto pixel = [&](int column) {
        return p_.destination.pixel({at_.image, top_ + first_row() + row, column});
      };
      Epilogue<T, kBands>(p_.destination, pixel(x), pixel(x + 8), first_filter(), p_.filters, staging)
          .store(values_[row]);
    }
  }

  /// Leaves the results in `results`, with the least value for the pool's padding.
  __device__ __forceinline__ void stage(Eight* results) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int y = first_row() + i / 2;
      const int x = threadIdx.x % 32 / 4 + i % 2 * 8;
      const bool exists = p_.rows.pool.holds(top_ + y) && p_.columns.pool.holds(left_ + x);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        Eight& result = results[result_index(y, x, band * 4 + threadIdx.x % 4)];
        if constexpr (kIsInteger) {
          result = exists ? pack_byte_sums(values_[i / 2], band, i % 2) : uint2{};
        } else {
          const uint32_t lowest = pack_pair<T>(-INFINITY, -INFINITY);
          result = exists ? pack_sums<T>(values_[i / 2], band, i % 2) : uint4{lowest, lowest, lowest, lowest};
        }
      }
    }
  }

  /// The window is at most 3 by 3, with a stride of 2.
  __device__ __forceinline__ void pool(const Eight* results) const {
    const int vector = threadIdx.x % kVectors;
    const int channel = first_filter() + 8 * vector;
    for (int item = threadIdx.x / kVectors; item < p_.rows.tile_outputs * p_.columns.tile_outputs;
         item += blockDim.x / kVectors) {
      int y = item;
      const int x = p_.tile_columns.peel(y);
      const Eight* const columns[] = {results + result_index(2 * y, 2 * x, vector),
                                      results + result_index(2 * y, 2 * x + 1, vector)};
      // A smaller window repeats its first row or column.
      const Eight* const last_column = p_.columns.pool.size > 2 ? columns[0] + 2 * kPitch : columns[0];
      const Eight* const firsts[] = {columns[0], p_.columns.pool.size > 1 ? columns[1] : columns[0], last_column};
      const int rows[] = {0, p_.rows.pool.size > 1 ? kStemTileWidth * kPitch : 0,
                          p_.rows.pool.size > 2 ? 2 * kStemTileWidth * kPitch : 0};
      Eight taps[9];
#pragma unroll
      for (int tap = 0; tap < 9; ++tap) taps[tap] = firsts[tap % 3][rows[tap / 3]];
      const Eight largest = largest_of<T>(taps);
      const int pixel =
          p_.destination.pixel({at_.image, at_.y * p_.rows.tile_outputs + y, at_.x * p_.columns.tile_outputs + x});
      if (pixel >= 0 && channel < p_.filters)
        *reinterpret_cast<Eight*>(static_cast<T*>(p_.destination.data) + pixel * p_.destination.pitch + channel) =
            largest;
    }
  }

 private:
  static constexpr bool kIsInteger = sizeof(T) == 1;
  static constexpr int kPixelBytes = sizeof(StemPixel<T>);
  static constexpr int kVectors = 4 * kBands;
  static constexpr int kPitch = kIsInteger && kBands == 2 ? 12 : kVectors;

  using Sums = SumOf<T>[2][kBands * kBandSums];

  __device__ __forceinline__ void multiply_step(uint32_t (&a)[2][4], const uint4 (&vectors)[2 * kBands],
                                                Sums& corrections) {
    uint32_t a_trailing[2][4];
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int row = 0; row < 2; ++row) split_floats(a[row], a_trailing[row]);
    }
#pragma unroll
    for (int half = 0; half < 2 * kBands; ++half) {
      uint32_t b[] = {vectors[half].x, vectors[half].y, vectors[half].z, vectors[half].w};
      uint32_t b_trailing[4];
      if constexpr (sizeof(T) == 4) split_floats(b, b_trailing);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = i / 2;
        const int word = i % 2 * 2;
        const int first = 8 * half + 2 * word;
        if constexpr (sizeof(T) == 4) {
          // These sums are short enough to stay in the tensor cores.
          ptx::mma<T>(sums_[row] + first, a[row], b[word], b[word + 1]);
          ptx::mma<T>(corrections[row] + first, a[row], b_trailing[word], b_trailing[word + 1]);
          ptx::mma<T>(corrections[row] + first, a_trailing[row], b[word], b[word + 1]);
        } else {
          ptx::mma<T>(sums_[row] + first, a[row], b[word], b[word + 1]);
        }
      }
    }
  }

  static __device__ int first_row() { return threadIdx.x / 32 * 2; }
  static __device__ int first_filter() { return blockIdx.y * kBands * kBandChannels; }
  /// Neighbours fall in different banks: bytes by their pitch, and otherwise because odd columns swap their bands.
  static __device__ int result_index(int y, int x, int vector) {
    return (y * kStemTileWidth + x) * kPitch + (kIsInteger ? vector : vector ^ (x % kBands * 4));
  }

  const StemParameters& p_;
  PixelGrid::Position at_;
  int top_;
  int left_;
  Sums sums_ = {};
  float values_[2][kBands * kBandSums];
};

template <class T, int kBands>
__global__ void __launch_bounds__(kStemMostThreads, sizeof(T) == 4 || kBands == 2 ? 2
                                                    : sizeof(T) == 2              ? 3
                                                                                  : 4)
    stem_conv(const __grid_constant__ StemParameters p) {
  using Tile = StemTile<T, kBands>;
  constexpr bool kIsInteger = sizeof(T) == 1;
  constexpr int kConstants = kBands * kBandChannels * (kIsInteger ? 2 : 1);
  __shared__ __align__(16) float constants[kConstants];
  extern __shared__ uint4 weights[];
  uint4* const staging = weights + kBands * p.steps * kStemStepVectors;
  auto* const results = reinterpret_cast<typename Tile::Eight*>(staging);
  int* const word_offsets = reinterpret_cast<int*>(staging + p.staging_vectors);
  const int words = p.steps * kStepBytes / 4;
  auto* const patch = reinterpret_cast<StemPixel<T>*>(word_offsets + words);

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
  if constexpr (kIsInteger) {
    if (threadIdx.x < kConstants / 4)
      fetch_coefficients(ptx::shared_address(constants), p.destination.coefficients.lines + blockIdx.y * kConstants,
                         threadIdx.x);
  } else {
    if (threadIdx.x < kConstants) constants[threadIdx.x] = p.bias[blockIdx.y * kConstants + threadIdx.x];
  }
  ptx::commit_copies();
  for (int word = threadIdx.x; word < words; word += blockDim.x) {
    int y = word;
    const int part = p.tap_words.peel(y);
    const int x = p.window_width.peel(y);
    const int pixel = y < p.rows.conv.size
                          ? y * p.rows.conv.dilation * p.patch_width.value + x * p.columns.conv.dilation
                          : p.patch_pixels;
    word_offsets[word] = pixel * sizeof(StemPixel<T>) + 4 * part;
  }
  if (threadIdx.x == 0) patch[p.patch_pixels] = {};
  ptx::await_previous_kernel();

#pragma unroll 1
  for (int index = blockIdx.x; index < p.tile_count; index += gridDim.x) {
    Tile tile(p, index);
    tile.load(patch);
    ptx::await_copies<0>();
    __syncthreads();
    tile.multiply(ptx::shared_address(weights), ptx::shared_address(word_offsets), ptx::shared_address(patch));
    tile.activate_sums(constants);
    if constexpr (sizeof(T) < 4) {
      if (p.pools) {
        tile.stage(results);
        __syncthreads();
        tile.pool(results);
        continue;
      }
    }
    tile.store(ptx::shared_address(staging));
    __syncthreads();
  }
}

}  // namespace convlite::cuda
