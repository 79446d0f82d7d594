// Implicit-GEMM convolution with mma.sync and cp.async, for every card from sm_80 on.
//
// Four warps share a tile, each with kStacks stacks of 16 pixels by all its columns. A stage holds one row of the sum:
// 128 bytes of channels of one tap, for the tile's pixels and filters, in the swizzle of `FilterOrder::Rows`.
#pragma once

#include "cuda/conv/integer_epilogue.cuh"
#include "cuda/conv/split_float.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/mma.cuh"

namespace convlite::cuda {

inline constexpr int kMmaThreads = 128;
/// A deformable layer keeps the samples of this many stages, after the stages themselves.
inline constexpr int kSampleStages = 4;
inline constexpr int kSampleBytes = kSampleStages * kMmaThreads / 2 * sizeof(BilinearSample);

struct MmaParameters {
  Destination destination;
  int images;
  DeviceAxis rows;
  DeviceAxis columns;
  Deformation deformation;
  const void* input;
  int64_t pitch;
  const char* weights;
  const float* bias;
  uint4* partial_sums;  ///< [rank][tile][sum / 4][thread], where the sum is split.
  Divisor column_tiles;
  Divisor group_column_tiles;
  Divisor taps;
  Divisor window_width;
  int depth;
  int depth_per_rank;
  int split;
  int group_channels;
  int group_filters;
  int group_rows;
  int weight_rows;
};

template <class Element, int kStacks_, int kColumns_, int kStages_>
struct MmaConfig {
  using T = Element;
  using Sum = SumOf<T>;
  static constexpr int kStacks = kStacks_;
  static constexpr int kColumns = kColumns_;
  static constexpr int kStages = kStages_;
  static constexpr int kRows = 64 * kStacks;
  static constexpr int kPlanes = sizeof(T) == 4 ? 2 : 1;
  static constexpr int kBands = kColumns / kBandChannels;
  static constexpr int kSums = kBands * kBandSums;
  static constexpr int kStageBytes = (kRows + kPlanes * kColumns) * kRowBytes;
  static constexpr int kSharedBytes = kStages * kStageBytes;
  static_assert(kSharedBytes <= 99 << 10, "the smallest card has 99 KB of shared memory");
  static constexpr int kStagingBytes = kRows / 16 * kBands * band_staging_bytes(sizeof(T));
  static_assert(kStagingBytes <= kSharedBytes, "the epilogue reuses the stages");
};

/// Which pixels and filters a block computes, and how it finishes them.
template <class Config>
struct MmaTile {
  __device__ explicit MmaTile(const MmaParameters& p) {
    int index = blockIdx.x;
    group = p.column_tiles.peel(index);
    first_filter = p.group_column_tiles.peel(group) * Config::kColumns;
    first_pixel = index * Config::kRows;
  }

  __device__ uint4* partial_sums(const MmaParameters& p, int rank, int stack) const {
    return p.partial_sums +
           ((int64_t(rank) * gridDim.x + blockIdx.x) * Config::kStacks + stack) * (Config::kSums / 4) * kMmaThreads +
           threadIdx.x;
  }

  __device__ auto epilogue(const MmaParameters& p, int stack, uint32_t shared) const {
    using T = typename Config::T;
    const int pixel = first_pixel + (threadIdx.x / 32 * Config::kStacks + stack) * 16 + threadIdx.x % 32 / 4;
    const uint32_t staging =
        shared + (threadIdx.x / 32 * Config::kStacks + stack) * Config::kBands * band_staging_bytes(sizeof(T));
    return Epilogue<T, Config::kBands>(p.destination, p.destination.pixel(pixel), p.destination.pixel(pixel + 8),
                                       group * p.group_filters + first_filter, (group + 1) * p.group_filters, staging);
  }

  int first_pixel;
  int group;
  int first_filter;
};

/// Fills stages. A thread brings the same 16 bytes of every sixteenth row.
template <class Config, bool kDeforms>
class MmaLoader {
 public:
  using T = typename Config::T;

  __device__ MmaLoader(const MmaParameters& p, const MmaTile<Config>& tile, uint32_t samples)
      : p_(p), tile_(tile), samples_(samples) {
#pragma unroll
    for (int i = 0; i < kPositions; ++i) {
      positions_[i] = p.destination.grid.position(tile.first_pixel +
                                                  (kDeforms ? threadIdx.x % Config::kRows : threadIdx.x / 8 + 16 * i));
    }
  }

  /// Works out where the stages `first` and `first + 1` sample, one for each half of the block. The block must meet
  /// between this and loading those stages, and between loading them and the call for `first + 4`.
  __device__ void prepare_samples(int first, int end) const {
    static_assert(!kDeforms || kMmaThreads == 2 * Config::kRows);
    const int depth = first + threadIdx.x / Config::kRows;
    const auto [image, y, x] = positions_[0];
    int chunk = depth;
    const int tap = p_.taps.peel(chunk);
    int tap_y = tap;
    const int tap_x = p_.window_width.peel(tap_y);
    const int channel = tile_.group * p_.group_channels + chunk * 8 * kLanes;
    Deformation::Shift shift{INFINITY};
    if (image < p_.images && depth < end) shift = p_.deformation.shift<T>(image, y, x, channel, tap);
    Deformation::sample(p_.rows, p_.columns, p_.rows.source(y, tap_y), p_.columns.source(x, tap_x), shift)
        .store(sample_address(depth, threadIdx.x % Config::kRows), image * p_.rows.extent * p_.columns.extent);
  }

  __device__ void load(int depth, uint32_t stage) const {
    const int filters = min(Config::kColumns, p_.group_rows - tile_.first_filter);
#pragma unroll
    for (int plane = 0; plane < Config::kPlanes; ++plane) {
      const int64_t first_row = (int64_t(depth) * Config::kPlanes + plane) * p_.weight_rows +
                                tile_.group * p_.group_rows + tile_.first_filter;
#pragma unroll
      for (int row = 0; row < Config::kColumns; row += 16) {
        const uint32_t target = stage + (Config::kRows + plane * Config::kColumns + row) * kRowBytes + threadIdx.x * 16;
        if (row < filters) ptx::copy_async(target, p_.weights + (first_row + row) * kRowBytes + threadIdx.x * 16);
      }
    }

    int chunk = depth;
    int tap_y = p_.taps.peel(chunk);
    const int tap_x = p_.window_width.peel(tap_y);
    const int channel = (chunk * 8 + threadIdx.x % 8) * kLanes;
    const int count = max(0, min(kLanes, p_.group_channels - channel));
    const uint32_t target = stage + threadIdx.x / 8 * kRowBytes + (threadIdx.x % 8 ^ threadIdx.x / 8 % 8) * 16;
    if constexpr (kDeforms) {
      sample_pixels(target, tile_.group * p_.group_channels + channel, count, depth);
    } else {
      copy_pixels(target, tile_.group * p_.group_channels + channel, count, tap_y, tap_x);
    }
  }

 private:
  static constexpr int kOwnRows = Config::kRows / 16;
  static constexpr int kPositions = kDeforms ? 1 : kOwnRows;
  static constexpr int kLanes = kVectorLanes<T>;

  __device__ const T* address(uint32_t pixel, int channel) const {
    return static_cast<const T*>(p_.input) + channel + pixel * p_.pitch;
  }

  __device__ uint32_t sample_address(int depth, int row) const {
    return samples_ + (depth % kSampleStages * Config::kRows + row) * sizeof(BilinearSample);
  }

  __device__ void copy_pixels(uint32_t target, int channel, int count, int tap_y, int tap_x) const {
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const int y = p_.rows.source(positions_[i].y, tap_y);
      const int x = p_.columns.source(positions_[i].x, tap_x);
      const bool reads = count > 0 && positions_[i].image < p_.images && p_.rows.holds(y) && p_.columns.holds(x);
      const int pixel = (positions_[i].image * p_.rows.extent + y) * p_.columns.extent + x;
      ptx::copy_async(target + i * 16 * kRowBytes, address(reads ? pixel : 0, reads ? channel : 0),
                      reads ? count * sizeof(T) : 0);
    }
  }

  __device__ void sample_pixels(uint32_t target, int channel, int count, int depth) const {
    const auto sample = [&](int i) { return sample_address(depth, threadIdx.x / 8 + 16 * i); };
    SampledVector<T> vectors[kOwnRows];
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) vectors[i].load(sample(i), address(0, channel), p_.pitch * sizeof(T), count > 0);
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) ptx::store_shared(target + i * 16 * kRowBytes, vectors[i].blend(sample(i)));
  }

  const MmaParameters& p_;
  const MmaTile<Config>& tile_;
  uint32_t samples_;
  PixelGrid::Position positions_[kPositions];
};

/// Adds the first `steps` steps of a stage to a warp's sums.
template <class Config>
__device__ __forceinline__ void multiply_stage(typename Config::Sum (&sums)[Config::kStacks][Config::kSums],
                                               typename Config::Sum (&corrections)[Config::kStacks][Config::kSums],
                                               uint32_t stage, int steps) {
  using T = typename Config::T;
  const int lane = threadIdx.x % 32;
  const uint32_t pixels = stage + (threadIdx.x / 32 * Config::kStacks * 16 + lane % 16) * kRowBytes;
  const uint32_t filters = stage + (Config::kRows + lane / 16 * 8 + lane % 8) * kRowBytes;
#pragma unroll
  for (int step = 0; step < kRowSteps; ++step) {
    if (step >= steps) break;
    uint32_t a[Config::kStacks][4];
    uint32_t a_trailing[Config::kStacks][4];
#pragma unroll
    for (int stack = 0; stack < Config::kStacks; ++stack) {
      ptx::load_matrices(a[stack], pixels + stack * 16 * kRowBytes + ((2 * step + lane / 16) ^ lane % 8) * 16);
      if constexpr (Config::kPlanes == 2) split_floats(a[stack], a_trailing[stack]);
    }
#pragma unroll
    for (int column = 0; column < Config::kColumns; column += 16) {
      const uint32_t address = filters + column * kRowBytes + ((2 * step + lane / 8 % 2) ^ lane % 8) * 16;
      uint32_t b[4];
      uint32_t b_trailing[4];
      ptx::load_matrices(b, address);
      if constexpr (Config::kPlanes == 2) ptx::load_matrices(b_trailing, address + Config::kColumns * kRowBytes);
#pragma unroll
      for (int i = 0; i < 2 * Config::kStacks; ++i) {
        const int stack = i / 2;
        const int half = i % 2;
        const int first = column / 2 + 4 * half;
        if constexpr (Config::kPlanes == 2) {
          mma_split(sums[stack] + first, corrections[stack] + first, a[stack], a_trailing[stack], b + 2 * half,
                    b_trailing + 2 * half);
        } else {
          ptx::mma<T>(sums[stack] + first, a[stack], b[2 * half], b[2 * half + 1]);
        }
      }
    }
  }
}

template <class Config>
__device__ __forceinline__ void finish_tile(const MmaParameters& p, const MmaTile<Config>& tile,
                                            typename Config::Sum (&sums)[Config::kStacks][Config::kSums],
                                            uint32_t shared) {
  // Stacks take turns in the first one's registers, so that the epilogue's code stands only once.
#pragma unroll 1
  for (int stack = 0; stack < Config::kStacks; ++stack) {
    tile.epilogue(p, stack, shared).finish(sums[0]);
#pragma unroll
    for (int i = 0; i < (Config::kStacks - 1) * Config::kSums; ++i)
      sums[i / Config::kSums][i % Config::kSums] = sums[i / Config::kSums + 1][i % Config::kSums];
  }
}

template <class Config, bool kDeforms>
__global__ void __launch_bounds__(kMmaThreads, kDeforms ? 3 : 2) mma_conv(const __grid_constant__ MmaParameters p) {
  extern __shared__ __align__(1024) char memory[];
  const uint32_t shared = ptx::shared_address(memory);
  const MmaTile<Config> tile(p);
  const MmaLoader<Config, kDeforms> loader(p, tile, shared + Config::kSharedBytes);
  const int first = blockIdx.y * p.depth_per_rank;
  const int count = min(p.depth_per_rank, p.depth - first);
  ptx::join_chain();

  typename Config::Sum sums[Config::kStacks][Config::kSums];
  typename Config::Sum corrections[Config::kStacks][Config::kSums] = {};
#pragma unroll
  for (auto& stack : sums)
    start_sums(stack, p.bias + (blockIdx.y == 0 ? tile.group * p.group_rows + tile.first_filter : p.weight_rows));

  if constexpr (kDeforms) {
    static_assert(Config::kStages == 2, "the block meets once a stage from the first on");
    loader.prepare_samples(first, first + count);
    __syncthreads();
  }
#pragma unroll 1
  for (int loading = 0, turn = 1 - Config::kStages; turn < count; ++loading, ++turn) {
    if (turn >= 0) {
      ptx::await_copies<Config::kStages - 2>();
      __syncthreads();
    }
    if (loading < count) loader.load(first + loading, shared + loading % Config::kStages * Config::kStageBytes);
    if (kDeforms && loading % 2 == 0 && loading + 2 < count) loader.prepare_samples(first + loading + 2, first + count);
    ptx::commit_copies();
    if (turn < 0) continue;
    const int bytes_left =
        p.group_channels * int(sizeof(typename Config::T)) - p.taps.quotient(first + turn) * kRowBytes;
    multiply_stage<Config>(sums, corrections, shared + turn % Config::kStages * Config::kStageBytes,
                           ceil_div(bytes_left, kStepBytes));
  }

  __syncthreads();
#pragma unroll
  for (int stack = 0; stack < Config::kStacks; ++stack) {
    if constexpr (Config::kPlanes == 2) add_corrections(sums[stack], corrections[stack]);
    if (p.split == 1) {
      tile.epilogue(p, stack, shared).fetch_residual();
      continue;
    }
#pragma unroll
    for (int i = 0; i < Config::kSums; i += 4)
      tile.partial_sums(p, blockIdx.y, stack)[i / 4 * kMmaThreads] = to_vector(sums[stack] + i);
  }
  if (p.split == 1) finish_tile(p, tile, sums, shared);
}

/// Adds up a split sum's parts, in a fixed order.
template <class Config>
__global__ void __launch_bounds__(kMmaThreads, 2) mma_conv_finish(const __grid_constant__ MmaParameters p) {
  static_assert(Config::kStacks == 1);
  __shared__ __align__(16) char memory[Config::kStagingBytes];
  const auto epilogue = MmaTile<Config>(p).epilogue(p, 0, ptx::shared_address(memory));
  ptx::join_chain();
  epilogue.fetch_residual();
  typename Config::Sum sums[Config::kSums] = {};
#pragma unroll 4
  for (int rank = 0; rank < p.split; ++rank) {
#pragma unroll
    for (int i = 0; i < Config::kSums; i += 4)
      add_vector(sums + i, MmaTile<Config>(p).partial_sums(p, rank, 0)[i / 4 * kMmaThreads]);
  }
  epilogue.finish(sums);
}

}  // namespace convlite::cuda
