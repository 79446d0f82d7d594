// How the Hopper kernel divides a convolution, and the cost model that chooses among the ways.
//
// A tile is 64 pixels a warpgroup by `columns` filters. Its sum runs over *blocks*: the tile's pixels, 128 bytes of
// channels each, loaded once for one tap, for a row of taps or for all of them. Where taps share a block, pixels are
// numbered on a grid that includes the padding, so that moving by a tap is moving a fixed number of rows in the block.
#pragma once

#include "cuda/conv/shape.hpp"
#include "cuda/runtime/card.hpp"

namespace convlite::cuda {

inline constexpr int kBarrierBytes = 1024;
/// One warp's sums of one band.
inline constexpr int kPartialSumBytes = 2048;
inline constexpr int kWidestSplitTile = 128;

/// The limits at which 20 or 12 warps fit a multiprocessor.
constexpr int hopper_registers(int element_bytes, int columns) {
  return columns * (element_bytes == 4 ? 4 : 1) <= 128 ? 96 : 168;
}

enum class Sharing : int32_t { None, Row, Window };

struct HopperSchedule {
  int columns = 0;
  int warpgroups = 0;
  Sharing sharing = Sharing::None;
  int split = 1;                ///< Thread blocks that divide one tile's sum, and add it up through their cluster.
  int residents = 1;            ///< Thread blocks for which a multiprocessor has room.
  int pixel_bytes = kRowBytes;  ///< Of one pixel in a block.

  // What follows from those.
  int grid_width = 0;
  int grid_height = 0;
  int taps_per_block = 1;
  int block_rows = 0;
  int main_blocks = 0;
  int blocks_per_rank = 0;
  int column_tiles = 0;
  int tiles = 0;
  int clusters = 0;  ///< Each takes every `clusters`-th tile.
  int pixel_stages = 0;
  int weight_stages = 0;
  bool weights_stay = false;  ///< They fit their ring, and serve all of a cluster's tiles.
  int pixel_stage_bytes = 0;
  int weight_stage_bytes = 0;
  int residual_bytes = 0;
  int partial_sum_bytes = 0;
  double microseconds = 0;  ///< The estimate.

  int rows() const { return 64 * warpgroups; }
  /// How many times a thread block finishes one warp's rows of one band, for each tile.
  int finished_bands() const { return ceil_div(4 * warpgroups * columns / kBandChannels, split); }
  /// Whether a multiprocessor has the registers and shared memory for `count` thread blocks.
  bool fits(int count, const ConvShape& shape, const Card& card) const;
  int shared_bytes() const {
    return kBarrierBytes + pixel_stages * pixel_stage_bytes + weight_stages * weight_stage_bytes + residual_bytes +
           partial_sum_bytes;
  }
};

std::string to_string(const HopperSchedule& schedule);

/// The steps that are run on the last chunk of `channels`. The kernel has no loop for three.
inline int steps_run(const ConvShape& shape, int channels) {
  return shape.last_steps(channels) == 3 ? 4 : shape.last_steps(channels);
}

/// The fewest `pixel_bytes` that hold the steps which are run. TMA is slow to fill a row past the last channel.
inline int fewest_pixel_bytes(const ConvShape& shape) {
  const bool may_narrow = shape.chunks() == 1 && shape.side_channels == 0 && shape.dtype != DType::F32;
  return may_narrow ? steps_run(shape, shape.channels) * kStepBytes : kRowBytes;
}

/// Whether TMA can describe the convolution's windows.
bool suits_hopper(const ConvShape& shape);

/// Fills in the grid, the blocks and the tiles, or says that the convolution cannot be divided so.
bool lay_out_tiles(HopperSchedule& schedule, const ConvShape& shape);

/// Every schedule that fits the card, the fastest first. Never empty where `suits_hopper` holds.
std::vector<HopperSchedule> hopper_schedules(const ConvShape& shape, const Card& card, int pixel_bytes = kRowBytes);

/// TMA's corners for one axis: the first window's position, and how far the last lies past the input's last pixel.
struct Corners {
  int64_t lower;
  int64_t upper;

  Corners(const ops::WindowAxis& axis, int64_t input, int64_t positions)
      : lower(-axis.pad_begin), upper(axis.source(positions - 1, 0) - (input - 1)) {}
  bool fit() const { return std::min(lower, upper) >= -128 && std::max(lower, upper) <= 127; }
};

}  // namespace convlite::cuda
