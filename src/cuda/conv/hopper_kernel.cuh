// Implicit-GEMM convolution with wgmma and TMA. `HopperSchedule` explains the tiles, blocks and rings.
//
// A block is one to four warpgroups that multiply, then a warp that loads pixels and a warp that loads weights. The
// last never waits for the kernel before, so a layer's weights arrive while the previous layer still runs.
#pragma once

#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/hopper_schedule.hpp"
#include "cuda/conv/ring.cuh"
#include "cuda/conv/split_float.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace convlite::cuda {

/// One input's share of the sum.
struct PixelSource {
  int end_block;   ///< Blocks are numbered on through both sources.
  int last_chunk;  ///< Its first block.
  int last_steps;
  int block_bytes;
  bool is_matrix;  ///< The map is a plain matrix, and not im2col.
  int stride_x;
  int stride_y;
  int origin_x;
  int origin_y;
};

struct HopperParameters {
  CUtensorMap maps[2];
  PixelSource sources[2];
  Destination destination;
  PixelGrid grid;
  RingLayout pixel_ring;
  RingLayout weight_ring;
  const char* weights;
  const float* bias;
  Divisor column_tiles;  ///< Of all groups.
  Divisor group_column_tiles;
  Divisor blocks_per_chunk;
  Divisor window_width;
  Divisor split;
  int tiles;
  int tile_step;
  int blocks_per_rank;
  int taps_per_block;
  int dilation_x;
  int dilation_y;
  int tap_step;      ///< Bytes from one tap's pixels to the next one's in a block,
  int tap_row_step;  ///< and what is added at the end of a row of taps.
  int group_channels;
  int group_filters;
  int group_rows;
  int weight_rows;
  int multiplying_warps;
  int residual_staging;
  int partial_sums;
  bool weights_are_constant;
  bool weights_stay;
  int experiment;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <class T, int kColumns>
class HopperConv {
 public:
  __device__ HopperConv(const HopperParameters& parameters, uint32_t shared)
      : p_(parameters), shared_(shared), warp_(__shfl_sync(~0U, threadIdx.x / 32, 0)), first_tile_(blockIdx.x) {
    rank_ = p_.split.peel(first_tile_);
    first_block_ = rank_ * p_.blocks_per_rank;
    end_block_ = min(first_block_ + p_.blocks_per_rank, p_.sources[1].end_block);
  }

  __device__ void run() {
    if ((p_.experiment & 1) == 0) ptx::release_next_kernel();
    if (threadIdx.x < kBarrierBytes / kBarrierPairBytes) {
      Ring::init_pair(shared_ + threadIdx.x * kBarrierPairBytes, p_.multiplying_warps);
      ptx::publish_barriers();
    }
    __syncthreads();
    if (is_split()) ptx::arrive_in_cluster();
    if (warp_ < p_.multiplying_warps) {
      if (is_split()) ptx::await_cluster();
      compute_tiles();
    } else {
      if (ptx::elect_one()) warp_ == p_.multiplying_warps ? load_pixels() : load_weights();
      __syncwarp();
      if (is_split()) ptx::await_cluster();
    }
  }

 private:
  static constexpr bool kIsFloat = sizeof(T) == 4;
  static constexpr int kBands = kColumns / kBandChannels;
  static constexpr int kSums = kBands * kBandSums;
  static constexpr int kPlaneBytes = kColumns * kRowBytes;
  static constexpr int kSteps = kRowBytes / kStepBytes;

  struct Tile {
    int first_pixel;
    int group;
    int first_filter;  // In its group.
  };

  __device__ bool is_split() const { return p_.split.value > 1; }

  __device__ Tile tile_at(int index) const {
    int column = p_.column_tiles.peel(index);
    const int first_filter = p_.group_column_tiles.peel(column) * kColumns;
    return {index * p_.multiplying_warps * 16, column, first_filter};
  }

  __device__ int depth_of(int block) const {
    const int main_blocks = min(block, p_.sources[0].end_block);
    return main_blocks * p_.taps_per_block + block - main_blocks;
  }

  __device__ void load_weights() const {
    if (!p_.weights_are_constant) ptx::await_previous_kernel();
    Ring ring(p_.weight_ring, shared_);
    const int64_t plane_step = int64_t(p_.weight_rows) * kRowBytes;
    const int64_t depth_step = plane_step * (kIsFloat ? 2 : 1);
    const int first = depth_of(first_block_);
    const int count = depth_of(end_block_) - first;
    for (int index = first_tile_; index < p_.tiles; index += p_.tile_step) {
      const Tile tile = tile_at(index);
      const int bytes = min(kColumns, p_.group_rows - tile.first_filter) * kRowBytes;
      const char* source =
          p_.weights + first * depth_step + int64_t(tile.group * p_.group_rows + tile.first_filter) * kRowBytes;
      for (int i = 0; i < count; ++i, source += depth_step, ring.advance()) {
        if (i == p_.weight_ring.stages && index == first_tile_ && tile.first_pixel == 0 && (p_.experiment & 2) == 0) {
          // The ring is full until the layer starts. Meanwhile the rest can at least come as far as L2.
          for (int plane = 0; plane < (count - i) * (kIsFloat ? 2 : 1); ++plane)
            ptx::prefetch_to_l2(source + plane * plane_step, bytes);
        }
        const uint32_t barrier = ring.claim(kIsFloat ? 2 * bytes : bytes);
        ptx::load_bytes(ring.data(), source, bytes, barrier);
        if (kIsFloat) ptx::load_bytes(ring.data() + kPlaneBytes, source + plane_step, bytes, barrier);
      }
      if (p_.weights_stay) break;
    }
  }

  __device__ void load_pixels() const {
    ptx::prefetch_map(p_.maps[0]);
    if (end_block_ > p_.sources[0].end_block) ptx::prefetch_map(p_.maps[1]);
    Ring ring(p_.pixel_ring, shared_);
    for (int index = first_tile_; index < p_.tiles; index += p_.tile_step) {
      const Tile tile = tile_at(index);
      const PixelGrid::Position at = p_.grid.position(tile.first_pixel);
      for (int block = first_block_; block < end_block_; ++block, ring.advance()) {
        const int side = block >= p_.sources[0].end_block ? 1 : 0;
        const PixelSource& source = p_.sources[side];
        int chunk = side != 0 ? block - p_.sources[0].end_block : block;
        int tap_y = side != 0 ? 0 : p_.blocks_per_chunk.peel(chunk) * p_.taps_per_block;
        const int tap_x = p_.window_width.peel(tap_y);
        const int channel = tile.group * p_.group_channels + chunk * int(kRowBytes / sizeof(T));
        const int x = at.x * source.stride_x + source.origin_x;
        const int y = at.y * source.stride_y + source.origin_y;
        const uint32_t barrier = ring.claim(source.block_bytes);
        if (block == first_block_ && index == first_tile_) {
          ptx::await_previous_kernel();
        }
        if (source.is_matrix) {
          ptx::load_box(ring.data(), p_.maps[side], channel, tile.first_pixel, barrier);
        } else {
          ptx::load_pixels(ring.data(), p_.maps[side], channel, x, y, at.image, tap_x * p_.dilation_x,
                           tap_y * p_.dilation_y, barrier);
        }
      }
    }
  }

  __device__ uint64_t describe_pixels(uint32_t address) const { return ptx::describe_rows(address); }

  template <int kUsedSteps>
  __device__ __forceinline__ void multiply_halves(float (&sums)[kSums], uint32_t pixels, uint32_t weights) const {
    const uint64_t a = describe_pixels(pixels + warp_ / 4 * 64 * kRowBytes);
    const uint64_t b = ptx::describe_rows(weights);
    ptx::begin_products();
#pragma unroll
    for (int step = 0; step < kUsedSteps; ++step) ptx::wgmma<T>(sums, a + 2 * step, b + 2 * step);
    ptx::commit_products();
  }

  template <int kUsedSteps>
  __device__ __forceinline__ void multiply_floats(float (&sums)[kSums], float (&corrections)[kSums], uint32_t pixels,
                                                  uint32_t weights) const {
    const uint32_t row = pixels + (warp_ * 16 + threadIdx.x % 16) * kRowBytes;
    uint32_t leading[kUsedSteps][4];
    uint32_t trailing[kUsedSteps][4];
#pragma unroll
    for (int step = 0; step < kUsedSteps; ++step) {
      ptx::load_matrices(leading[step], row + ((2 * step + threadIdx.x / 16 % 2) ^ (row / kRowBytes % 8)) * 16);
      split_floats(leading[step], trailing[step]);
    }
    const uint64_t b_leading = ptx::describe_rows(weights);
    const uint64_t b_trailing = ptx::describe_rows(weights + kPlaneBytes);
    float products[kSums];
    ptx::pin(corrections);
    ptx::begin_products();
    ptx::wgmma_tf32<false>(products, leading[0], b_leading);
#pragma unroll
    for (int step = 1; step < kUsedSteps; ++step) ptx::wgmma_tf32<true>(products, leading[step], b_leading + 2 * step);
#pragma unroll
    for (int step = 0; step < kUsedSteps; ++step) {
      ptx::wgmma_tf32<true>(corrections, leading[step], b_trailing + 2 * step);
      ptx::wgmma_tf32<true>(corrections, trailing[step], b_leading + 2 * step);
    }
    ptx::commit_products();
    ptx::await_products<0>();
    ptx::pin(products);
    ptx::pin(corrections);
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] += products[i];
  }

  /// Adds this block's part of one tile's sum.
  __device__ __forceinline__ void multiply(float (&sums)[kSums], Ring& pixels, Ring& weights) const {
    float corrections[kSums] = {};
    if (p_.weights_stay) weights.rewind();
    ptx::pin(sums);
    for (int block = first_block_; block < end_block_; ++block, pixels.advance()) {
      const bool is_side = block >= p_.sources[0].end_block;
      const PixelSource& source = p_.sources[is_side ? 1 : 0];
      const int steps = block >= source.last_chunk ? source.last_steps : kSteps;
      const int taps = is_side ? 1 : p_.taps_per_block;
      uint32_t address = pixels.data();
      for (int tap = 0, tap_x = 0; tap < taps; ++tap, weights.advance()) {
        weights.await_data();
        if (tap == 0) pixels.await_data();
        const auto run_steps = [&]<int kUsedSteps>() {
          if constexpr (kIsFloat) {
            multiply_floats<kUsedSteps>(sums, corrections, address, weights.data());
          } else {
            multiply_halves<kUsedSteps>(sums, address, weights.data());
          }
        };
        if (steps == 4) {
          run_steps.template operator()<4>();
        } else if (steps == 2) {
          run_steps.template operator()<2>();
        } else if (steps == 1) {
          run_steps.template operator()<1>();
        } else {
          run_steps.template operator()<3>();
        }
        // One product stays in flight, so stages are released one turn late.
        ptx::await_products<1>();
        if (tap > 0 || block > first_block_) release(pixels, weights, tap == 0);
        address += p_.tap_step;
        if (++tap_x == p_.window_width.value) {
          tap_x = 0;
          address += p_.tap_row_step;
        }
      }
    }
    ptx::await_products<0>();
    ptx::pin(sums);
    release(pixels, weights, true);
    if constexpr (kIsFloat) add_corrections(sums, corrections);
  }

  __device__ void release(const Ring& pixels, const Ring& weights, bool ends_block) const {
    if (!p_.weights_stay) weights.release_previous();
    if (ends_block) pixels.release_previous();
  }

  /// The bands that this block finishes. Each warp's bands are dealt out over the cluster in turn.
  __device__ uint32_t own_bands() const {
    uint32_t bands = 0;
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      int piece = warp_ * kBands + band;
      bands |= uint32_t(p_.split.peel(piece) == rank_) << band;
    }
    return bands;
  }

  /// Sends each band's partial sums to the block that finishes it, and adds those that arrive, in a fixed order.
  __device__ __forceinline__ void exchange(float (&sums)[kSums]) const {
    const int others = p_.split.value - 1;
    const uint32_t barrier = shared_ + kBarrierBytes - kBarrierPairBytes;
    const uint32_t inbox = shared_ + p_.partial_sums + threadIdx.x % 32 * 16;
    if (threadIdx.x == 0) {
      const int pieces = p_.split.quotient(p_.multiplying_warps * kBands - rank_ + others);
      ptx::arrive_expecting(barrier, pieces * others * kPartialSumBytes);
    }
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      int slot = warp_ * kBands + band;
      const int owner = p_.split.peel(slot);
      if (owner == rank_) continue;
      const uint32_t target =
          ptx::in_block(inbox + (slot * others + rank_ - (rank_ > owner ? 1 : 0)) * kPartialSumBytes, owner);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        ptx::send(target + i * 512, sums + band * kBandSums + 4 * i, ptx::in_block(barrier, owner));
    }
    ptx::await_phase(barrier, 0);
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      int slot = warp_ * kBands + band;
      if (p_.split.peel(slot) != rank_) continue;
#pragma unroll 1
      for (int sender = 0; sender < others; ++sender) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          float v[4];
          unpack<float>(ptx::load_shared(inbox + (slot * others + sender) * kPartialSumBytes + i * 512), v);
#pragma unroll
          for (int j = 0; j < 4; ++j) sums[band * kBandSums + 4 * i + j] += v[j];
        }
      }
    }
  }

  __device__ Epilogue<T, kBands> epilogue_of(const Tile& tile, uint32_t bands) const {
    const int pixel = tile.first_pixel + warp_ * 16 + threadIdx.x % 32 / 4;
    const int group_start = tile.group * p_.group_filters;
    return {p_.destination,
            p_.grid.position(pixel),
            p_.grid.position(pixel + 8),
            group_start + tile.first_filter,
            group_start + p_.group_filters,
            bands,
            shared_ + p_.residual_staging + threadIdx.x * 16,
            p_.multiplying_warps * 32 * 16};
  }

  __device__ void compute_tiles() const {
    Ring pixels(p_.pixel_ring, shared_);
    Ring weights(p_.weight_ring, shared_);
    const uint32_t bands = own_bands();
    if (!p_.weights_are_constant) ptx::await_previous_kernel();
    for (int index = first_tile_; index < p_.tiles; index += p_.tile_step) {
      const Tile tile = tile_at(index);
      float sums[kSums];
      start_sums(sums, rank_ == 0 ? p_.bias + tile.group * p_.group_rows + tile.first_filter : nullptr);
      const Epilogue<T, kBands> epilogue = epilogue_of(tile, bands);
      if (index == first_tile_) {
        ptx::await_previous_kernel();
        if (p_.experiment & 1) ptx::release_next_kernel();
      }
      epilogue.fetch_residual();
      multiply(sums, pixels, weights);
      if (kColumns <= kWidestSplitTile && is_split()) exchange(sums);
      epilogue.finish(sums);
    }
  }

  const HopperParameters& p_;
  uint32_t shared_;
  int warp_;
  int first_tile_;
  int rank_;
  int first_block_;
  int end_block_;
};

#endif

template <class T, int kColumns>
__global__ void __maxnreg__(hopper_registers(sizeof(T), kColumns))
    hopper_conv(const __grid_constant__ HopperParameters parameters) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char shared[];
  HopperConv<T, kColumns>(parameters, ptx::shared_address(shared)).run();
#else
  __trap();
#endif
}

}  // namespace convlite::cuda
