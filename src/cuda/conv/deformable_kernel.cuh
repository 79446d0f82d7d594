// Deformable convolution on Hopper. Two warpgroups gather pixels into their registers and multiply them from there, so
// that only the weights pass through shared memory. A thread of a third warpgroup loads those.
//
// A tile's filters come in *panels* of 64. The two warpgroups have 64 pixels each and share a ring of panels, or they
// are *halves* that divide the sum of the same pixels and have a ring each. A cluster may divide that sum further.
#pragma once

#include "cuda/conv/deformable_gather.cuh"
#include "cuda/conv/ring.cuh"
#include "cuda/conv/signed_split.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace convlite::cuda::deformable {

inline constexpr int kWarps = 8;  ///< That multiply.
inline constexpr int kThreads = (kWarps + 4) * 32;
inline constexpr int kPanelFilters = 64;
inline constexpr int kPanelBands = kPanelFilters / kBandChannels;
inline constexpr int kPlaneBytes = kPanelFilters * kRowBytes;
inline constexpr int kBandSumBytes = 32 * kBandSums * sizeof(float);

/// As many as there are registers for.
constexpr int most_panels(int element_bytes) { return element_bytes == 4 ? 3 : 4; }

// Shared memory is the barriers, the warps' tables, and the rings. Partial sums take the rings' place in the end.
inline constexpr int kTables = 1024;
inline constexpr int kRings = kTables + kWarps * kTableBytes;
static_assert(kRings % (8 * kRowBytes) == 0, "the swizzle repeats after eight rows");
static_assert(kTableBytes >= kPanelBands * band_staging_bytes(sizeof(float)), "a residual passes through the table");

struct Parameters {
  Sampling sampling;
  Destination destination;
  RingLayout rings[2];
  const char* weights;
  const float* bias;
  bool weights_are_constant;
  int group_filters;
  int group_rows;  ///< The same, padded.
  int weight_rows;
  int panels;  ///< In a tile.
  int halves;
  Divisor split;  ///< The blocks of a cluster.
  int blocks;
  int part_blocks;
  Divisor row_tiles;
  Divisor groups;
  int tiles;
  int tile_step;
};

struct Tile {
  /// A group's last filters may be fewer, so their tiles come last.
  __device__ Tile(const Parameters& p, int index)
      : first_pixel(p.row_tiles.peel(index) * kWarps * kWarpRows / p.halves),
        group(p.groups.peel(index)),
        first_filter(index * p.panels * kPanelFilters),
        first_row(group * p.group_rows + first_filter),
        rows(min(p.group_rows - first_filter, p.panels * kPanelFilters)) {}

  int first_pixel;
  int group;
  int first_filter;  ///< In its group.
  int first_row;     ///< The same among the padded filters of all groups.
  int rows;
};

/// The tiles of a warpgroup or a ring, and its part of their sums.
struct Share {
  __device__ Share(const Parameters& p, int half)
      : first_tile(int(blockIdx.x)),
        rank(p.split.peel(first_tile)),
        first_block((rank * p.halves + half) * p.part_blocks),
        end_block(min(first_block + p.part_blocks, p.blocks)) {}

  int first_tile;
  int rank;
  int first_block;
  int end_block;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // Older cards do not declare what reaches a cluster.

__device__ inline void meet_multiplying_warps() { __barrier_sync_count(1, kWarps * 32); }

/// `publishes` lets the other blocks read what this thread has written to shared memory.
__device__ inline void meet_cluster(bool publishes = false) {
  publishes ? __cluster_barrier_arrive() : __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
}

template <class T>
__device__ void load_panels(const Parameters& p, uint32_t shared, int half) {
  constexpr int kPlanes = sizeof(T) == 4 ? 2 : 1;
  const Share share(p, half);
  Ring ring(p.rings[half], shared);
  if (!p.weights_are_constant) ptx::await_previous_kernel();
#pragma unroll 1
  for (int index = share.first_tile; index < p.tiles; index += p.tile_step) {
    const Tile tile(p, index);
#pragma unroll 1
    for (int block = share.first_block; block < share.end_block; ++block) {
#pragma unroll 1
      for (int row = 0; row < tile.rows; row += kPanelFilters, ring.advance()) {
        const int bytes = min(tile.rows - row, kPanelFilters) * kRowBytes;
        const uint32_t barrier = ring.claim(kPlanes * bytes);
#pragma unroll 1
        for (int plane = 0; plane < kPlanes; ++plane) {
          const int64_t first = int64_t(block * kPlanes + plane) * p.weight_rows + tile.first_row + row;
          ptx::load_bytes(ring.data() + plane * kPlaneBytes, p.weights + first * kRowBytes, bytes, barrier);
        }
      }
    }
  }
}

template <class T, int kPanels>
class Warp {
 public:
  __device__ Warp(const Parameters& p, char* memory, uint32_t shared, int number)
      : p_(p),
        memory_(memory),
        table_(shared + kTables + number * kTableBytes),
        number_(number),
        share_(p, number / row_warps()),
        ring_(p.rings[number / row_warps()], shared) {}

  __device__ __forceinline__ void compute_tiles() {
    ptx::await_previous_kernel();
#pragma unroll 1
    for (int index = share_.first_tile; index < p_.tiles; index += p_.tile_step) {
      const Tile tile(p_, index);
      Sums sums;
      multiply(tile, sums);
      __syncwarp();
      p_.halves* p_.split.value > 1 ? finish_with_cluster(tile, sums) : finish(tile, sums);
    }
  }

 private:
  /// A third panel of floats takes one vector's registers.
  static constexpr int kEarlyVectors = sizeof(T) == 4 && kPanels > 2 ? 3 : 4;
  using PanelSums = float[kPanelBands * kBandSums];
  using Sums = PanelSums[kPanels];
  using Fragments = typename Gatherer<T, kEarlyVectors>::Fragments;

  __device__ int row_warps() const { return p_.halves == 1 ? kWarps : kWarps / 2; }
  __device__ int own_rows() const { return number_ & (row_warps() - 1); }

  /// Each block's loads are under way while the one before is multiplied.
  __device__ __forceinline__ void multiply(const Tile& tile, Sums& sums) {
    // Rows past the end repeat the last.
    const int pixel =
        min(tile.first_pixel + own_rows() * kWarpRows + int(threadIdx.x % kWarpRows), p_.destination.pixels - 1);
    Gatherer<T, kEarlyVectors> gatherer(p_.sampling, table_, pixel, tile.group * p_.sampling.channels);
    gatherer.fetch(share_.first_block, share_.end_block);
    const float* const bias = p_.bias + (share_.first_block == 0 ? tile.first_row : p_.weight_rows);
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) start_sums(sums[panel], bias + panel * kPanelFilters);
#pragma unroll 1
    for (int next = share_.first_block + 1; next <= share_.end_block; ++next) {
      Fragments pixels;
      gatherer.blend(pixels);
      gatherer.fetch(next, share_.end_block);
      [[maybe_unused]] Fragments trailing;
      if constexpr (sizeof(T) == 4) {
#pragma unroll
        for (int step = 0; step < kRowSteps; ++step) find_trailing_parts(pixels[step], trailing[step]);
      }
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        if (panel == 0 || panel * kPanelFilters < tile.rows) multiply_panel(sums[panel], pixels, trailing);
      }
    }
  }

  __device__ __forceinline__ void multiply_panel(PanelSums& sums, const Fragments& pixels, const Fragments& trailing) {
    ring_.await_data();
    if constexpr (sizeof(T) == 4) {
      PanelSums products;
      start_signed_products(products, pixels, trailing, ring_.data(), ring_.data() + kPlaneBytes);
      add_finished_products(sums, products);
    } else {
      const uint32_t weights = ring_.data() >> 4 & 0x3FFFU;
      ptx::pin(sums);
      ptx::begin_products();
#pragma unroll
      for (int step = 0; step < kRowSteps; ++step)
        ptx::wgmma_held<T, true>(sums, pixels[step], ptx::describe_rows(weights + step * kStepBytes / 16));
      ptx::commit_products();
      ptx::await_products<0>();
      ptx::pin(sums);
    }
    ring_.finish();
  }

  /// The panels move up in turn, so that the epilogue's code stands only once.
  __device__ __forceinline__ void finish(const Tile& tile, Sums& sums) const {
    const int2 pixels = pixels_of(tile, own_rows());
#pragma unroll 1
    for (int filter = 0; filter < tile.rows; filter += kPanelFilters) {
      finish_bands(tile, pixels, filter, sums[0]);
#pragma unroll
      for (int panel = 1; panel < kPanels; ++panel) {
#pragma unroll
        for (int i = 0; i < kPanelBands * kBandSums; ++i) sums[panel - 1][i] = sums[panel][i];
      }
    }
  }

  /// The cluster has one tile. Its *pieces*, one band of a warp's rows, are dealt out over all its warps, which add
  /// every part of them in a fixed order.
  __device__ __forceinline__ void finish_with_cluster(const Tile& tile, const Sums& sums) const {
    const int bands = tile.rows / kBandChannels;
    const auto piece_at = [&](int warp, int band) {
      return reinterpret_cast<uint4*>(memory_ + kRings + (band * kWarps + warp) * kBandSumBytes) + threadIdx.x % 32;
    };
    meet_multiplying_warps();
#pragma unroll
    for (int band = 0; band < kPanels * kPanelBands; ++band) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (band < bands)
          piece_at(number_, band)[i * 32] =
              to_vector(&sums[band / kPanelBands][band % kPanelBands * kBandSums + 4 * i]);
      }
    }
    const int split = p_.split.value;
    split > 1 ? meet_cluster(true) : meet_multiplying_warps();
#pragma unroll 1
    for (int piece = number_ * split + share_.rank; piece < bands * row_warps(); piece += kWarps * split) {
      const int rows = piece & (row_warps() - 1);
      const int band = piece / row_warps();
      float whole[kBandSums] = {};
#pragma unroll 4
      for (int part = 0; part < p_.halves * split; ++part) {
        const int half = part & (p_.halves - 1);
        const auto* source = static_cast<const uint4*>(
            __cluster_map_shared_rank(piece_at(half * kWarps / 2 + rows, band), part >> (p_.halves - 1)));
#pragma unroll
        for (int i = 0; i < 4; ++i) add_vector(whole + 4 * i, source[i * 32]);
      }
      finish_bands(tile, pixels_of(tile, rows), band * kBandChannels, whole);
    }
    if (split > 1) meet_cluster();  // No block may leave while another reads its memory.
  }

  /// This thread's two among one warp's rows.
  __device__ int2 pixels_of(const Tile& tile, int rows) const {
    const int index = tile.first_pixel + rows * kWarpRows + int(threadIdx.x % kWarpRows);
    const int own = index < p_.destination.pixels ? p_.destination.pixel(p_.sampling.order.position(index)) : -1;
    const int upper = int(threadIdx.x % 32 / 4);
    return {__shfl_sync(~0U, own, upper), __shfl_sync(~0U, own, upper + 8)};
  }

  template <int kCount>
  __device__ __forceinline__ void finish_bands(const Tile& tile, int2 pixels, int filter, float (&sums)[kCount]) const {
    const int group_start = tile.group * p_.group_filters;
    const Epilogue<T, kCount / kBandSums> epilogue(p_.destination, pixels.x, pixels.y,
                                                   group_start + tile.first_filter + filter,
                                                   group_start + p_.group_filters, table_);
    epilogue.fetch_residual();
    epilogue.finish(sums);
  }

  const Parameters& p_;
  char* memory_;
  uint32_t table_;
  int number_;
  Share share_;
  Ring ring_;
};

#endif

template <class T, int kPanels>
__global__ void __launch_bounds__(kThreads, 1) convolve_kernel(const __grid_constant__ Parameters p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char memory[];
  ptx::release_next_kernel();
  const uint32_t shared = __shfl_sync(~0U, ptx::shared_address(memory), 0);
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (threadIdx.x < p.halves * p.rings[0].stages) {
    Ring::init_pair(shared + threadIdx.x * kBarrierPairBytes, kWarps / p.halves);
    ptx::publish_barriers();
  }
  __syncthreads();
  if (warp < kWarps) {
    ptx::take_registers<240>();
    Warp<T, kPanels>(p, memory, shared, warp).compute_tiles();
  } else {
    ptx::give_up_registers<24>();
    if (warp - kWarps < p.halves && ptx::elect_one()) load_panels<T>(p, shared, warp - kWarps);
    __syncwarp();
    if (p.split.value == 1) return;
    meet_cluster();
    meet_cluster();
  }
#else
  __trap();
#endif
}

}  // namespace convlite::cuda::deformable
