// What the Hopper convolution kernel is told, and how a thread block finds its share of the work in that.
#pragma once

#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/hopper_schedule.hpp"
#include "cuda/conv/ring.cuh"

namespace convlite::cuda {

/// One input's blocks: for each chunk of channels, `blocks_down` by `blocks_across` of them.
struct PixelSource {
  int end_block;  ///< Blocks are numbered on through both sources.
  int block_bytes;
  int stride_x;
  int stride_y;
  int origin_x;
  int origin_y;
  Divisor blocks_across;
  Divisor blocks_down;
  int dilation_x;
  int dilation_y;
  bool is_matrix;  ///< The map is a plain matrix, and not im2col.
};

/// Consecutive blocks that are multiplied alike.
struct BlockRun {
  int end_block;
  int steps;  ///< 1, 2 or 4.
  int tap_rows;
  int tap_columns;
};

struct HopperParameters {
  CUtensorMap maps[2];
  PixelSource sources[2];
  BlockRun runs[4];
  int run_count;
  Destination destination;
  PixelGrid grid;
  RingLayout pixel_ring;
  RingLayout weight_ring;
  const char* weights;
  const float* bias;
  Divisor column_tiles;  ///< Of all groups.
  Divisor group_column_tiles;
  Divisor split;
  int tiles;
  int tile_step;
  int first_pixel;
  int pixel_step;  ///< From one row of tiles to the next.
  int blocks_per_rank;
  int taps_per_block;
  int tap_step;  ///< From one tap's pixels to the next one's in a block, in units of 16 bytes.
  int tap_row_step;
  int pixel_bytes;
  uint32_t pixel_layout;
  int group_channels;
  int group_filters;
  int group_rows;
  int weight_rows;
  int multiplying_warps;
  int residual_staging;
  int partial_sums;
  bool grid_has_gaps;
  bool weights_are_constant;
  bool weights_stay;
};

/// A thread block's tiles, and its part of their sums.
template <int kColumns>
struct HopperShare {
  __device__ HopperShare(const HopperParameters& parameters, uint32_t shared_start)
      : p(parameters),
        shared(shared_start),
        first_tile(blockIdx.x),
        rank(p.split.peel(first_tile)),
        first_block(rank * p.blocks_per_rank),
        end_block(min(first_block + p.blocks_per_rank, p.sources[1].end_block)) {}

  struct Tile {
    int first_pixel;
    int group;
    int first_filter;  ///< In its group.
    int first_row;     ///< The same among the padded filters of all groups.
  };

  __device__ Tile tile_at(int index) const {
    int group = p.column_tiles.peel(index);
    const int first_filter = p.group_column_tiles.peel(group) * kColumns;
    return {p.first_pixel + index * p.pixel_step, group, first_filter, group * p.group_rows + first_filter};
  }

  const HopperParameters& p;
  uint32_t shared;
  int first_tile;
  int rank;
  int first_block;
  int end_block;
};

/// The block must meet after this.
template <int kColumns>
__device__ void init_rings(const HopperShare<kColumns>& share) {
  if (threadIdx.x >= kBarrierBytes / kBarrierPairBytes) return;
  Ring::init_pair(share.shared + threadIdx.x * kBarrierPairBytes, share.p.multiplying_warps);
  ptx::publish_barriers();
}

}  // namespace convlite::cuda
