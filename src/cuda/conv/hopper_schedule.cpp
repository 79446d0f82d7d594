#include "cuda/conv/hopper_schedule.hpp"

#include <algorithm>
#include <utility>

#include "cuda/conv/hopper_cost.hpp"

namespace convlite::cuda {
namespace {

constexpr int kMostPixelStages = 16;
constexpr int kMostWeightStages = 46;
constexpr int kMostBlockRows = 1024;
constexpr int kReservedSharedBytes = 1024;

bool can_share(const ops::WindowAxis& axis) { return axis.stride == 1 && axis.pad_begin >= 0 && axis.pad_end >= 0; }

/// One row's trailing padding is also the next one's leading padding.
int shared_extent(const ops::WindowAxis& axis, int input, int output) {
  return std::max(input + int(std::max(axis.pad_begin, axis.pad_end)), output);
}

bool corners_fit(const ConvShape& shape, int grid_height, int grid_width) {
  const ops::WindowAxis side{.stride = shape.side_stride};
  return Corners(shape.conv.window.y, shape.height, grid_height).fit() &&
         Corners(shape.conv.window.x, shape.width, grid_width).fit() &&
         (shape.side_channels == 0 ||
          (Corners(side, shape.side_height, grid_height).fit() && Corners(side, shape.side_width, grid_width).fit()));
}

int shared_budget(int residents, const Card& card) {
  return std::min(card.shared_bytes_per_block, card.shared_bytes_per_multiprocessor / residents - kReservedSharedBytes);
}

/// Fills in the launch's size and the rings.
bool lay_out_memory(HopperSchedule& s, const ConvShape& shape, const Card& card) {
  if (!s.fits(s.residents, shape, card)) return false;
  const int slots = card.multiprocessors * s.residents;
  if (s.split > 1 && (s.columns > kWidestSplitTile || s.tiles * int64_t(s.split) > slots)) return false;
  s.clusters = std::min(s.tiles, slots);

  s.residual_bytes = s.finished_bands() * shape.staging_bytes();
  s.partial_sum_bytes = s.split > 1 ? s.finished_bands() * s.split * kPartialSumBytes : 0;
  const int budget = shared_budget(s.residents, card);

  const int depth = std::min(s.blocks_per_rank * s.taps_per_block, shape.depth());
  const int turns = ceil_div(s.tiles, s.clusters);
  const int most_pixel_stages = int(std::min<int64_t>(kMostPixelStages, int64_t(s.blocks_per_rank) * turns));
  s.pixel_stages = std::min(2, most_pixel_stages);
  s.weight_stages = depth;
  // A cluster keeps its column of tiles if the clusters are a multiple of the columns.
  const int aligned_clusters = turns == 1 ? s.clusters : s.clusters / s.column_tiles * s.column_tiles;
  s.weights_stay = s.shared_bytes() <= budget && aligned_clusters * 8 >= s.clusters * 7;
  if (s.weights_stay) s.clusters = aligned_clusters;
  if (!s.weights_stay) s.weight_stages = 2;
  if (s.shared_bytes() > budget) return false;

  // Give the rest to whichever ring holds fewer taps' worth of work.
  const int most_weight_stages =
      s.weights_stay ? depth : int(std::min<int64_t>(kMostWeightStages, int64_t(depth) * turns));
  for (;;) {
    const int room = budget - s.shared_bytes();
    const bool pixels_fit = s.pixel_stages < most_pixel_stages && s.pixel_stage_bytes <= room;
    const bool weights_fit = s.weight_stages < most_weight_stages && s.weight_stage_bytes <= room;
    if (!pixels_fit && !weights_fit) return true;
    const bool pixels_lag = (s.pixel_stages - 1) * s.taps_per_block <= s.weight_stages - 1;
    ++(pixels_fit && (pixels_lag || !weights_fit) ? s.pixel_stages : s.weight_stages);
  }
}

}  // namespace

bool lay_out_tiles(HopperSchedule& s, const ConvShape& shape) {
  const ops::Window& window = shape.conv.window;
  s.grid_width = shape.out_width;
  s.grid_height = shape.out_height;
  int64_t block_rows = s.rows();
  if (s.sharing != Sharing::None) {
    if (!can_share(window.x) || (s.sharing == Sharing::Row && window.x.size == 1)) return false;
    s.grid_width = shared_extent(window.x, shape.width, shape.out_width);
    s.taps_per_block = int(window.x.size);
    block_rows += window.x.span() - 1;
  }
  if (s.sharing == Sharing::Window) {
    if (!can_share(window.y) || window.y.size == 1) return false;
    s.grid_height = shared_extent(window.y, shape.height, shape.out_height);
    s.taps_per_block = shape.taps();
    block_rows += (window.y.span() - 1) * s.grid_width;
  }
  const int64_t positions =
      ((shape.images - 1) * int64_t(s.grid_height) + shape.out_height - 1) * s.grid_width + shape.out_width;
  s.column_tiles = shape.groups * ceil_div(shape.filters, s.columns);
  const int64_t tiles = ceil_div(positions, s.rows()) * s.column_tiles;
  constexpr int64_t kMostIndices = (int64_t{1} << 31) - 4096;
  if (block_rows > kMostBlockRows || std::max(positions, tiles) > kMostIndices ||
      !corners_fit(shape, s.grid_height, s.grid_width))
    return false;
  s.block_rows = int(block_rows);
  s.tiles = int(tiles);
  s.pixel_stage_bytes = round_up(s.block_rows * s.pixel_bytes, 8 * kRowBytes);
  s.weight_stage_bytes = s.columns * kRowBytes * shape.planes();
  s.main_blocks = shape.chunks() * shape.taps() / s.taps_per_block;
  const int blocks = s.main_blocks + shape.side_chunks();
  s.blocks_per_rank = ceil_div(blocks, s.split);
  return (s.split - 1) * s.blocks_per_rank < blocks;
}

bool HopperSchedule::fits(int count, const ConvShape& shape, const Card& card) const {
  const int most_warps = hopper_registers(shape.element_bytes(), columns) == 96 ? 20 : 12;
  return count * (4 * warpgroups + 2) <= most_warps && shared_bytes() <= shared_budget(count, card);
}

std::string to_string(const HopperSchedule& s) {
  constexpr std::array kSharing{"tap", "row", "window"};
  return text(s.rows(), "x", s.columns, " ", kSharing[size_t(s.sharing)], " split ", s.split, " residents ",
              s.residents, " stages ", s.pixel_stages, "+", s.weight_stages, s.weights_stay ? " staying" : "");
}

bool suits_hopper(const ConvShape& shape) {
  const ops::Window& window = shape.conv.window;
  const auto suits = [](const ops::WindowAxis& axis) { return axis.stride <= 8 && axis.span() <= 256; };
  // Steps that reach into the next group meet zero weights. A model's constants may do that, as joined groups do.
  const bool steps_are_exact =
      shape.channels * shape.element_bytes() % kStepBytes == 0 && shape.last_steps(shape.channels) != 3;
  const bool groups_fit =
      shape.has_aligned_groups() && (shape.groups == 1 || steps_are_exact || shape.has_constant_weights);
  return shape.conv.kind == ops::Conv::Kind::Plain && groups_fit && suits(window.y) && suits(window.x) &&
         shape.side_stride <= 8 && corners_fit(shape, shape.out_height, shape.out_width) &&
         ceil_div(int64_t(shape.pixels()), 64) * shape.groups * ceil_div(shape.filters, kBandChannels) <
             (int64_t{1} << 30);
}

std::vector<HopperSchedule> hopper_schedules(const ConvShape& shape, const Card& card, int pixel_bytes) {
  std::vector<HopperSchedule> schedules;
  const int widest = shape.dtype == DType::F32 ? 64 : kWidestTile;
  for (int columns = kBandChannels; columns <= widest && (columns == kBandChannels || columns < 2 * shape.filters);
       columns *= 2) {
    for (int warpgroups = 1; warpgroups <= 4 && (warpgroups - 1) * 64 < shape.pixels(); ++warpgroups) {
      for (const Sharing sharing : {Sharing::None, Sharing::Row, Sharing::Window}) {
        for (const int split : {1, 2, 3, 4, 6, 8}) {
          HopperSchedule tiled{columns, warpgroups, sharing, split, 1, pixel_bytes};
          if (!lay_out_tiles(tiled, shape)) continue;
          std::pair<int, int> previous;
          for (int residents = 3; residents >= 1; --residents) {
            HopperSchedule s = tiled;
            s.residents = residents;
            if (!lay_out_memory(s, shape, card)) continue;
            const std::pair size{s.clusters, s.shared_bytes()};
            if (std::exchange(previous, size) == size) continue;
            s.microseconds = estimate_microseconds(s, shape, card);
            schedules.push_back(s);
          }
        }
      }
    }
  }
  std::ranges::stable_sort(schedules, {}, &HopperSchedule::microseconds);
  return schedules;
}

}  // namespace convlite::cuda
