// Chooses and prepares launches of Hopper's deformable convolution kernel.
#include <bit>
#include <numeric>
#include <utility>

#include "cuda/conv/deformable_kernel.cuh"
#include "cuda/conv/filters.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/runtime/device.hpp"

namespace convlite::cuda {
namespace {

using namespace deformable;

/// The rings are short, since what shared memory leaves is the cache in which neighbouring taps meet.
constexpr int kRingBytes = 96 << 10;
constexpr int64_t kMostIndices = (int64_t{1} << 31) - 4096;

struct Schedule {
  Schedule(const ConvShape& shape, int tile_panels, int block_halves, int cluster_blocks)
      : panels(tile_panels),
        halves(block_halves),
        split(cluster_blocks),
        part_blocks(ceil_div(shape.depth(), parts())),
        row_tiles(ceil_div<int64_t>(shape.pixels(), rows())),
        tiles(row_tiles * shape.groups * ceil_div(shape.filters, panels * kPanelFilters)) {}

  int parts() const { return halves * split; }
  int rows() const { return kWarps * kWarpRows / halves; }

  int panels;
  int halves;
  int split;
  int part_blocks;
  int64_t row_tiles;
  int64_t tiles;
  double microseconds = 0;
};

/// Fitted to an H100.
double estimate_microseconds(const Schedule& s, const ConvShape& shape, const Card& card) {
  // Large clusters do not fill every group of multiprocessors.
  const int slots = (s.split > 2 ? card.multiprocessors * 10 / 11 : card.multiprocessors) / s.split;
  const double panel = shape.planes() == 2 ? 0.33 : 0.15;
  // Every tile gathers its pixels, and the last of a group may have fewer panels.
  const double turns = double(ceil_div(s.tiles, slots));
  const double mean_panels =
      double(ceil_div(shape.filters, kPanelFilters)) / ceil_div(shape.filters, s.panels * kPanelFilters);
  const double panels = (s.panels + (turns - 1) * mean_panels) / turns;
  const double exchange = s.split > 1 ? 1 + panels * s.halves : s.halves > 1 ? 0.3 * panels : 0;
  return turns * (2 + s.part_blocks * (0.8 + panel * panels) + 0.3 * panels + exchange);
}

/// The fastest first.
std::vector<Schedule> schedules_for(const ConvShape& shape, const Card& card) {
  std::vector<Schedule> schedules;
  const int widest = std::min(most_panels(shape.element_bytes()), ceil_div(shape.filters, kPanelFilters));
  for (int panels = 1; panels <= widest; ++panels) {
    for (const int halves : {1, 2}) {
      for (const int split : {1, 2, 3, 4, 6, 8}) {
        Schedule s(shape, panels, halves, split);
        const bool can_divide = (s.parts() - 1) * s.part_blocks < shape.depth() &&
                                panels * kPanelBands * kWarps * kBandSumBytes <= kRingBytes &&
                                s.tiles * split <= 2 * card.multiprocessors;
        if (s.parts() > 1 && !can_divide) continue;
        s.microseconds = estimate_microseconds(s, shape, card);
        schedules.push_back(s);
      }
    }
  }
  std::ranges::stable_sort(schedules, {}, &Schedule::microseconds);
  return schedules;
}

/// The channels of a group that share their offsets come in runs of this many, or of a multiple.
int offset_run(const Problem& problem, const ConvShape& shape) {
  const int channels = Deformation(problem, shape).group_channels.value;
  return channels % shape.channels == 0 ? shape.chunks() * shape.row_channels() : std::gcd(channels, shape.channels);
}

/// Without addresses.
Sampling describe_sampling(const Problem& problem, const ConvShape& shape) {
  const int64_t pitch_bytes = problem.input(ops::kInput).pixel_pitch() * shape.element_bytes();
  if (!std::in_range<uint32_t>(pitch_bytes))
    fail(ErrorCode::Unsupported, "the input's pixels lie ", pitch_bytes, " bytes apart, which must be under 4 GiB");
  const ops::Window& window = shape.conv.window;
  const int run = offset_run(problem, shape);
  const int slices = shape.row_channels() / std::gcd(run, shape.row_channels());
  return {.deformation = {problem, shape},
          .order = {Divisor(shape.out_height * shape.out_width), Divisor(shape.out_width), shape.out_height},
          .rows = {window.y, shape.height},
          .columns = {window.x, shape.width},
          .taps = Divisor(shape.taps()),
          .window_width = Divisor(window.x.size),
          .pitch_bytes = uint32_t(pitch_bytes),
          .channels = shape.channels,
          .slice_bits = std::countr_zero(unsigned(slices)),
          .table_taps = std::min(kTableEntries / slices, shape.taps()),
          .shared_chunks = Divisor(slices == 1 ? run / shape.row_channels() : 1)};
}

bool accepts(const Problem& problem) {
  const std::optional<ConvShape> shape = ConvShape::of(problem);
  return shape && shape->conv.kind == ops::Conv::Kind::Deformable &&
         shape->multiplies(problem.input(ops::kInput).dtype) && shape->has_aligned_groups() &&
         shape->channels * shape->element_bytes() % kVectorAlignment == 0 &&
         offset_run(problem, *shape) * shape->element_bytes() % kVectorAlignment == 0 &&
         std::max<int64_t>(shape->pixels(), Schedule(*shape, 1, 1, 1).tiles) <= kMostIndices;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const Card& own = card(workshop.place.index);
  const std::vector<Schedule> schedules = schedules_for(shape, own);
  const Schedule& s = schedules[workshop.choose(schedules.size())];
  const Filters filters(problem, FilterOrder::Fragments, workshop);
  const int panel_bytes = shape.planes() * kPlaneBytes;
  const int stages = kRingBytes / s.halves / panel_bytes;
  const auto clusters = int(s.parts() > 1 ? s.tiles : std::min<int64_t>(s.tiles, own.multiprocessors));
  const Parameters fixed{.sampling = describe_sampling(problem, shape),
                         .destination = {problem, shape},
                         .rings = {{0, kRings, stages, panel_bytes},
                                   {stages * kBarrierPairBytes, kRings + stages * panel_bytes, stages, panel_bytes}},
                         .weights_are_constant = filters.are_constant(),
                         .group_filters = shape.filters,
                         .group_rows = filters.rows() / shape.groups,
                         .weight_rows = filters.rows(),
                         .panels = s.panels,
                         .halves = s.halves,
                         .split = Divisor(s.split),
                         .blocks = shape.depth(),
                         .part_blocks = s.part_blocks,
                         .row_tiles = Divisor(s.row_tiles),
                         .groups = Divisor(shape.groups),
                         .tiles = int(s.tiles),
                         .tile_step = clusters};

  const auto kernel = visit_float(shape.dtype, [&]<class T>(T) {
    // The widest tile of floats is short of registers, which the others need not pay for.
    constexpr int kMost = most_panels(sizeof(T));
    constexpr int kFewer = sizeof(T) == 4 ? kMost - 1 : kMost;
    return s.panels > kFewer ? convolve_kernel<T, kMost> : convolve_kernel<T, kFewer>;
  });
  allow_shared_memory_beside_cache(reinterpret_cast<const void*>(kernel), workshop.place);
  const LaunchShape size{unsigned(clusters * s.split), kThreads, kRings + kRingBytes, s.split};
  const auto run = [=](const Call& call) {
    Parameters p = fixed;
    const Filters::Addresses addresses = filters.provide(call);
    p.weights = addresses.weights;
    p.bias = addresses.bias;
    p.destination = p.destination.bound(call);
    p.sampling.input = call.input(ops::kInput);
    p.sampling.deformation.bind(call);
    launch(call.stream, kernel, size, p);
  };
  return {run, filters.scratch_bytes(), text(s.rows(), "x", s.panels * kPanelFilters, " split ", s.split)};
}

}  // namespace

const Kernel kDeformableConv{"conv_deformable", accepts, matrix_kernel_format, prepare};

}  // namespace convlite::cuda
