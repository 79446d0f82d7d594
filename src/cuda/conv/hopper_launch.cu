#include "cuda/conv/fused_ops.hpp"
#include "cuda/conv/hopper_launch.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace convlite::cuda {
namespace {

/// Runs of blocks that are multiplied alike: each input's whole chunks, then its partial one.
void describe_runs(HopperParameters& p, const ConvShape& shape, const HopperSchedule& s) {
  const auto add = [&](int end_block, int blocks_per_chunk, int channels, int taps) {
    const int tap_columns = std::min(taps, int(shape.conv.window.x.size));
    const int last_steps = steps_run(shape, channels);
    if (last_steps < kRowSteps && channels > shape.row_channels())
      p.runs[p.run_count++] = {end_block - blocks_per_chunk, kRowSteps, taps / tap_columns, tap_columns};
    p.runs[p.run_count++] = {end_block, last_steps, taps / tap_columns, tap_columns};
  };
  add(s.main_blocks, shape.taps() / s.taps_per_block, shape.channels, s.taps_per_block);
  if (shape.side_channels > 0) add(s.main_blocks + shape.side_chunks(), 1, shape.side_channels, 1);
}

}  // namespace

HopperParameters hopper_parameters(const ConvShape& shape, const HopperSchedule& s) {
  const ops::Window& window = shape.conv.window;
  HopperParameters p{};
  p.sources[0] = {.end_block = s.main_blocks,
                  .block_bytes = s.block_rows * s.pixel_bytes,
                  .stride_x = int(window.x.stride),
                  .stride_y = int(window.y.stride),
                  .origin_x = -int(window.x.pad_begin),
                  .origin_y = -int(window.y.pad_begin),
                  .blocks_across = Divisor(s.sharing == Sharing::None ? window.x.size : 1),
                  .blocks_down = Divisor(s.sharing != Sharing::Window ? window.y.size : 1),
                  .dilation_x = int(window.x.dilation),
                  .dilation_y = int(window.y.dilation)};
  p.sources[1] = {.end_block = s.main_blocks + shape.side_chunks(),
                  .block_bytes = s.rows() * kRowBytes,
                  .stride_x = shape.side_stride,
                  .stride_y = shape.side_stride};
  describe_runs(p, shape, s);
  p.grid = {Divisor(s.grid_width), Divisor(s.grid_height)};
  p.grid_has_gaps = s.grid_width != shape.out_width || s.grid_height != shape.out_height;
  p.pixel_ring = {0, kBarrierBytes, s.pixel_stages, s.pixel_stage_bytes};
  p.weight_ring = {s.pixel_stages * kBarrierPairBytes, kBarrierBytes + s.pixel_stages * s.pixel_stage_bytes,
                   s.weight_stages, s.weight_stage_bytes};
  p.residual_staging = p.weight_ring.data + s.weight_stages * s.weight_stage_bytes;
  p.partial_sums = p.residual_staging + s.residual_bytes;
  p.column_tiles = Divisor(s.column_tiles);
  p.group_column_tiles = Divisor(s.column_tiles / shape.groups);
  p.split = Divisor(s.split);
  p.tiles = s.tiles;
  p.tile_step = s.clusters;
  p.blocks_per_rank = s.blocks_per_rank;
  p.taps_per_block = s.taps_per_block;
  p.tap_step = int(window.x.dilation) * s.pixel_bytes / 16;
  p.tap_row_step = int(window.y.dilation * s.grid_width * s.pixel_bytes / 16);
  p.pixel_bytes = s.pixel_bytes;
  p.pixel_layout = ptx::swizzled_layout(s.pixel_bytes);
  p.group_channels = shape.channels;
  p.group_filters = shape.filters;
  p.multiplying_warps = 4 * s.warpgroups;
  p.weights_stay = s.weights_stay;
  return p;
}

HopperParameters hopper_parameters(const ConvShape& shape, const HopperSchedule& s, const Filters& filters) {
  HopperParameters p = hopper_parameters(shape, s);
  p.group_rows = filters.rows() / shape.groups;
  p.weight_rows = filters.rows();
  p.weights_are_constant = filters.are_constant();
  return p;
}

HopperLaunch::HopperLaunch(const Problem& problem, const ConvShape& shape, const HopperSchedule& s, Workshop& workshop)
    : filters_(problem, FilterOrder::Rows, workshop),
      fixed_(std::make_shared<HopperParameters>(hopper_parameters(shape, s, filters_))) {
  maps_.emplace_back(ops::kInput, TensorMap(problem.input(ops::kInput), shape.conv.window, s.grid_height, s.grid_width,
                                            s.block_rows, s.pixel_bytes));
  if (shape.side_channels > 0) {
    maps_.emplace_back(ProjectedConv::kSideInput,
                       TensorMap(problem.input(ProjectedConv::kSideInput), ops::Window::square(1, shape.side_stride),
                                 s.grid_height, s.grid_width, s.rows()));
  }
  for (size_t i = 0; i < maps_.size(); ++i) fixed_->sources[i].is_matrix = maps_[i].second.is_matrix();
  fixed_->destination = Destination(problem, shape, workshop);
  const bool runs_backwards = workshop.runs_backwards() && s.tiles > s.clusters;
  fixed_->pixel_step = runs_backwards ? -s.rows() : s.rows();
  fixed_->first_pixel = runs_backwards ? (s.tiles / s.column_tiles - 1) * s.rows() : 0;
}

HopperParameters HopperLaunch::bound(const Call& call) const {
  HopperParameters p = *fixed_;
  for (size_t i = 0; i < maps_.size(); ++i) p.maps[i] = maps_[i].second.at(call.input(maps_[i].first));
  const Filters::Addresses addresses = filters_.provide(call);
  p.weights = addresses.weights;
  p.bias = addresses.bias;
  p.destination = p.destination.bound(call);
  return p;
}

}  // namespace convlite::cuda
