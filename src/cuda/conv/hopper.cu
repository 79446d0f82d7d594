// Prepares launches of the Hopper convolution kernel.
#include "cuda/conv/filters.hpp"
#include "cuda/conv/fused_ops.hpp"
#include "cuda/conv/hopper_kernel.cuh"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/tensor_map.hpp"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

using HopperKernel = void (*)(HopperParameters);

HopperKernel kernel_for(DType dtype, int columns) {
  return visit_float(dtype, [&](auto zero) -> HopperKernel {
    using T = decltype(zero);
    if constexpr (sizeof(T) == 2) {
      if (columns > 64) return columns == 128 ? hopper_conv<T, 128> : hopper_conv<T, 256>;
    }
    return columns == 32 ? hopper_conv<T, 32> : hopper_conv<T, 64>;
  });
}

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

HopperParameters describe(const Problem& problem, const ConvShape& shape, const HopperSchedule& s,
                          const Filters& filters) {
  const ops::Window& window = shape.conv.window;
  HopperParameters p{};
  p.sources[0] = {.end_block = s.main_blocks,
                  .block_bytes = s.block_rows * kRowBytes,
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
  p.destination = Destination(problem, shape);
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
  p.tap_step = int(window.x.dilation) * kRowBytes / 16;
  p.tap_row_step = int(window.y.dilation * s.grid_width * kRowBytes / 16);
  p.group_channels = shape.channels;
  p.group_filters = shape.filters;
  p.group_rows = filters.rows() / shape.groups;
  p.weight_rows = filters.rows();
  p.multiplying_warps = 4 * s.warpgroups;
  p.weights_are_constant = filters.are_constant();
  p.weights_stay = s.weights_stay;
  return p;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const std::vector<HopperSchedule> schedules = hopper_schedules(shape, card(workshop.place.index));
  const HopperSchedule& s = schedules[workshop.choose(schedules.size())];
  const Filters filters(problem, FilterOrder::Rows, workshop);

  std::vector<std::pair<int, TensorMap>> maps;
  maps.emplace_back(
      ops::kInput, TensorMap(problem.input(ops::kInput), shape.conv.window, s.grid_height, s.grid_width, s.block_rows));
  if (shape.side_channels > 0) {
    maps.emplace_back(ProjectedConv::kSideInput,
                      TensorMap(problem.input(ProjectedConv::kSideInput), ops::Window::square(1, shape.side_stride),
                                s.grid_height, s.grid_width, s.rows()));
  }
  // Held by pointer, since a closure does not keep the maps' alignment.
  const auto fixed = std::make_shared<HopperParameters>(describe(problem, shape, s, filters));
  for (size_t i = 0; i < maps.size(); ++i) fixed->sources[i].is_matrix = maps[i].second.is_matrix();

  const bool runs_backwards = workshop.runs_backwards() && s.tiles > s.clusters;
  fixed->pixel_step = runs_backwards ? -s.rows() : s.rows();
  fixed->first_pixel = runs_backwards ? (s.tiles / s.column_tiles - 1) * s.rows() : 0;

  const HopperKernel kernel = kernel_for(shape.dtype, s.columns);
  allow_shared_memory(reinterpret_cast<const void*>(kernel), workshop.place);
  const LaunchShape size{unsigned(s.clusters * s.split), unsigned(128 * s.warpgroups + 64), s.shared_bytes(), s.split};
  const auto run = [=](const Call& call) {
    HopperParameters p = *fixed;
    for (size_t i = 0; i < maps.size(); ++i) p.maps[i] = maps[i].second.at(call.input(maps[i].first));
    const Filters::Addresses addresses = filters.provide(call);
    p.weights = addresses.weights;
    p.bias = addresses.bias;
    p.destination = p.destination.bound(call);
    launch(call.stream, kernel, size, p);
  };
  return {run, filters.scratch_bytes(), to_string(s)};
}

}  // namespace

const Kernel kHopperConv{
    .name = "conv_wgmma",
    .accepts =
        [](const Problem& problem) {
          const std::optional<ConvShape> shape = ConvShape::of(problem);
          return shape && !shape->is_pooled && shape->dtype == problem.input(ops::kInput).dtype && suits_hopper(*shape);
        },
    .format = matrix_kernel_format,
    .prepare = prepare,
};

}  // namespace convlite::cuda
