// Prepares launches of the Hopper convolution kernel that reads its filters in place.
#include <cmath>
#include <numeric>
#include <ranges>

#include "cuda/conv/hopper_launch.cuh"
#include "cuda/gradients/in_place_kernel.cuh"
#include "cuda/gradients/kernels.hpp"
#include "cuda/gradients/pointwise.hpp"

namespace convlite::cuda {
namespace {

using namespace in_place;

/// One axis of a phase, and the window through which it reads the input.
struct AxisPlan {
  PhaseAxis place;
  ops::WindowAxis window;
  int results;
};

std::vector<AxisPlan> phases_along(const ops::WindowAxis& axis, bool is_transposed, int inputs, int results) {
  if (!is_transposed) return {{{0, 1, 0, 1, int(axis.size)}, axis, results}};
  const auto stride = int(axis.stride);
  const auto common = int(std::gcd(axis.stride, axis.dilation));
  std::vector<AxisPlan> phases;
  for (int first = 0; first < std::min(stride, results); ++first) {
    AxisPlan& phase = phases.emplace_back(AxisPlan{{first, stride, 0, -stride / common, 0},
                                                   {.dilation = axis.dilation / common},
                                                   ceil_div(results - first, stride)});
    // Its last tap reads the earliest input.
    for (int tap = 0; tap < axis.size; ++tap) {
      const int64_t distance = axis.source(0, tap) - first;
      if (distance % stride != 0) continue;
      phase.place.first_tap = tap;
      phase.window.size = ++phase.place.taps;
      phase.window.pad_begin = distance / stride;
    }
    phase.window.pad_end = phase.window.source(phase.results - 1, phase.window.size - 1) + 1 - inputs;
  }
  return phases;
}

struct PhasePlan {
  PhaseAxis y;
  PhaseAxis x;
  ConvShape shape;  ///< As a plain convolution. One without taps has a stand-in.
  HopperSchedule schedule = {};

  int depth() const { return shape.chunks() * y.taps * x.taps; }
};

/// The deepest first.
std::vector<PhasePlan> phases_of(const ConvShape& whole) {
  const ops::Window& window = whole.conv.window;
  const bool is_transposed = whole.conv.kind == ops::Conv::Kind::Transposed;
  std::vector<PhasePlan> phases;
  for (const AxisPlan& y : phases_along(window.y, is_transposed, whole.height, whole.out_height)) {
    for (const AxisPlan& x : phases_along(window.x, is_transposed, whole.width, whole.out_width)) {
      ConvShape shape = whole;
      shape.conv = {.window = {y.window, x.window}, .groups = whole.groups};
      shape.out_height = y.results;
      shape.out_width = x.results;
      shape.has_residual = false;
      phases.push_back({y.place, x.place, shape});
    }
  }
  std::ranges::stable_sort(phases, std::greater{}, &PhasePlan::depth);
  return phases;
}

bool can_run(const HopperSchedule& s) { return s.split == 1 && s.columns >= kBoxSide; }

/// The time that streaming the filters takes, where it is long: TMA is slow on each row that reaches past their end.
double ragged_microseconds(const HopperSchedule& s, const ConvShape& shape, bool is_transposed, const Card& card) {
  constexpr double kRaggedRow = 0.0045;
  const int columns = round_up(shape.filters, s.columns);
  const int channels = shape.chunks() * kBoxSide;
  const int whole_rows =
      is_transposed ? shape.filters / kBoxSide * shape.channels : shape.channels / kBoxSide * shape.filters;
  const double ragged_rows = (double(columns) * channels / kBoxSide - whole_rows) * shape.taps() * shape.groups;
  return s.weights_stay ? 0 : kRaggedRow * ragged_rows / s.column_tiles * ceil_div(s.tiles, card.multiprocessors);
}

/// Gives each phase so many of the launch's thread blocks that all finish at about the same time.
void share_blocks(std::span<PhasePlan> phases, int slots) {
  constexpr int kFinishDepth = 3;  // Storing a tile takes as long as this many rows of its sum.
  const auto blocks_for = [](const PhasePlan& phase, int64_t time) {
    const HopperSchedule& s = phase.schedule;
    const auto blocks = int(ceil_div<int64_t>(s.tiles, std::max<int64_t>(time / (phase.depth() + kFinishDepth), 1)));
    return s.weights_stay ? round_up(blocks, s.column_tiles) : blocks;
  };
  const int64_t longest = int64_t(phases[0].depth() + kFinishDepth) * phases[0].schedule.tiles * 4;
  const auto times = std::views::iota(int64_t{phases[0].depth() + kFinishDepth}, longest);
  const int64_t time = *std::ranges::partition_point(times, [&](int64_t each) {
    int64_t blocks = 0;
    for (const PhasePlan& phase : phases) blocks += blocks_for(phase, each);
    return blocks > slots;
  });
  for (PhasePlan& phase : phases) phase.schedule.clusters = blocks_for(phase, time);
}

/// The phases of a launch have thread blocks of one size, which the deepest chooses.
void schedule(std::span<PhasePlan> phases, bool is_transposed, Workshop& workshop) {
  const Card& whole = card(workshop.place.index);
  Card part = whole;
  part.multiprocessors = std::max(whole.multiprocessors / int(phases.size()), 1);
  std::vector<std::vector<HopperSchedule>> choices;
  for (const PhasePlan& phase : phases) {
    ConvShape widened = phase.shape;
    widened.filters = std::max(widened.filters, kBoxSide);  // No tile is narrower than a box.
    std::vector<HopperSchedule>& own =
        choices.emplace_back(hopper_schedules(widened, part, fewest_pixel_bytes(widened)));
    std::erase_if(own, [](const HopperSchedule& s) { return !can_run(s); });
    std::ranges::stable_sort(own, {}, [&](const HopperSchedule& s) {
      return std::hypot(s.microseconds, ragged_microseconds(s, phase.shape, is_transposed, part));
    });
  }
  const auto like = [](const HopperSchedule& s) {
    return [&s](const HopperSchedule& other) {
      return other.columns == s.columns && other.warpgroups == s.warpgroups && other.residents >= s.residents;
    };
  };
  std::vector<HopperSchedule> leaders;
  std::ranges::copy_if(choices[0], std::back_inserter(leaders), [&](const HopperSchedule& s) {
    return std::ranges::all_of(choices, [&](const auto& each) { return std::ranges::any_of(each, like(s)); });
  });
  phases[0].schedule = leaders[workshop.choose(leaders.size())];
  for (size_t i = 1; i < phases.size(); ++i)
    phases[i].schedule = *std::ranges::find_if(choices[i], like(phases[0].schedule));
  if (phases.size() > 1) share_blocks(phases, whole.multiprocessors * phases[0].schedule.residents);
}

BoxMap filter_map(const Operand& weight, int groups, int box_rows) {
  const Shape& shape = weight.shape;
  const int64_t pitch = weight.pixel_pitch();
  const int64_t filter = shape[2] * shape[3] * pitch;
  return {sizeof(uint16_t),
          {{{shape[1], 1, kBoxSide},
            {shape[0] / groups, filter, box_rows},
            {shape[3], pitch, 1},
            {shape[2], shape[3] * pitch, 1},
            {groups, shape[0] / groups * filter, 1}}}};
}

template <class T, bool kTransposed>
auto kernel_for(int columns) {
  if (columns == kBoxSide) return convolve_kernel<T, kBoxSide, kTransposed>;
  return columns == kWidestTile ? convolve_kernel<T, kWidestTile, kTransposed>
                                : convolve_kernel<T, 2 * kBoxSide, kTransposed>;
}

template <bool kTransposed>
Launch prepare_phases(const Problem& problem, const ConvShape& whole, std::span<PhasePlan> phases, Workshop& workshop) {
  schedule(phases, kTransposed, workshop);
  const HopperSchedule& leader = phases[0].schedule;
  // Held by pointer, since a closure does not keep the maps' alignment.
  const auto fixed = std::make_shared<Parameters<kTransposed>>();
  fixed->destination = Destination(problem, whole);
  fixed->scale = StridedFloats(problem.input(ops::kScale));
  fixed->bias = StridedFloats(problem.input(ops::kBias));
  for (Phase& unused : fixed->phases) unused.first_block = std::numeric_limits<int>::max();
  LaunchShape size{0, unsigned(128 * leader.warpgroups + 64)};
  std::vector<TensorMap> maps;
  std::string detail;
  for (const PhasePlan& plan : phases) {
    const HopperSchedule& s = plan.schedule;
    Phase& phase = fixed->phases[maps.size()];
    phase = {hopper_parameters(plan.shape, s), plan.y, plan.x, plan.shape.chunks(), int(size.grid.x)};
    maps.emplace_back(problem.input(ops::kInput), plan.shape.conv.window, s.grid_height, s.grid_width, s.block_rows,
                      s.pixel_bytes);
    phase.plain.sources[0].is_matrix = maps.back().is_matrix();
    phase.plain.pixel_step = s.rows();
    if (plan.depth() == 0) {
      phase.plain.blocks_per_rank = 0;
      phase.plain.weights_stay = false;
    }
    size.grid.x += s.clusters;
    size.shared_bytes = std::max(size.shared_bytes, s.shared_bytes());
    detail += detail.empty() ? to_string(s) : text(" and ", s.clusters, " blocks");
  }
  const BoxMap filters = filter_map(problem.input(ops::kWeight), whole.groups, kTransposed ? kBoxSide : leader.columns);
  const auto kernel = whole.dtype == DType::F16 ? kernel_for<f16, kTransposed>(leader.columns)
                                                : kernel_for<bf16, kTransposed>(leader.columns);
  allow_shared_memory(reinterpret_cast<const void*>(kernel), workshop.place);
  const auto run = [=](const Call& call) {
    Parameters<kTransposed> p = *fixed;
    p.filters = filters.at(call.input(ops::kWeight));
    for (size_t i = 0; i < maps.size(); ++i) p.phases[i].plain.maps[0] = maps[i].at(call.input(ops::kInput));
    p.destination = p.destination.bound(call);
    p.scale.data = call.input(ops::kScale);
    p.bias.data = call.input(ops::kBias);
    launch(call.stream, kernel, size, p);
  };
  return {run, 0, detail};
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  if (const std::optional<Launch> foreign = prepare_pointwise_in_cublas(problem, workshop)) return *foreign;
  const ConvShape whole = *ConvShape::of(problem);
  std::vector<PhasePlan> phases = phases_of(whole);
  if (whole.conv.kind == ops::Conv::Kind::Plain) return prepare_phases<false>(problem, whole, phases, workshop);
  std::vector<Launch> launches;
  for (size_t first = 0; first < phases.size(); first += kMostPhases) {
    const size_t count = std::min<size_t>(phases.size() - first, kMostPhases);
    launches.push_back(prepare_phases<true>(problem, whole, std::span(phases).subspan(first, count), workshop));
  }
  const auto run = [=](const Call& call) {
    for (const Launch& each : launches) each.run(call);
  };
  return {run, 0, launches[0].detail};
}

bool accepts(const Problem& problem) {
  constexpr int64_t kLongestStride = 8;
  constexpr int kMostPixels = 1 << 30;
  const std::optional<ConvShape> shape = problem.op.as<ops::Conv>() != nullptr ? ConvShape::of(problem) : std::nullopt;
  if (!shape || shape->has_constant_weights || !is_half(shape->dtype)) return false;
  const ops::Conv& conv = shape->conv;
  const auto has_own_type = [&](const Operand& operand) { return operand.dtype == shape->dtype; };
  return (conv.kind == ops::Conv::Kind::Plain || conv.kind == ops::Conv::Kind::Transposed) &&
         conv.epilogue.activation.is_identity() && conv.epilogue.after_residual.is_identity() &&
         has_own_type(problem.input(ops::kInput)) && has_own_type(problem.input(ops::kWeight)) &&
         has_own_type(problem.output()) && shape->filters % kVectorLanes<f16> == 0 && shape->pixels() <= kMostPixels &&
         std::max(conv.window.y.stride, conv.window.x.stride) <= kLongestStride &&
         std::ranges::all_of(phases_of(*shape), [](const PhasePlan& phase) { return suits_hopper(phase.shape); });
}

}  // namespace

const Kernel kInPlaceConv{
    .name = "conv_in_place",
    .accepts = accepts,
    .format =
        [](const Problem&, int index) {
          return index == ops::kBias || index == ops::kScale ? Format{}
                                                             : Format{Format::ChannelsLast, kVectorAlignment};
        },
    .prepare = prepare,
};

}  // namespace convlite::cuda
