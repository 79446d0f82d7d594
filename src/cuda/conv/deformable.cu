// Chooses and prepares launches of Hopper's deformable convolution kernel.
#include <bit>
#include <numeric>
#include <utility>

#include "cuda/conv/deformable_kernel.cuh"
#include "cuda/conv/hopper_launch.cuh"
#include "cuda/conv/kernels.hpp"
#include "cuda/runtime/device.hpp"

namespace convlite::cuda {
namespace {

using DeformableKernel = void (*)(DeformableParameters);

/// Narrower tiles would gather the same pixels too often. There are registers for 16-bit tiles twice as wide.
constexpr int kNarrowestTile = 64;

DeformableKernel kernel_for(DType dtype, int columns) {
  return visit_float(dtype, [&]<class T>(T) -> DeformableKernel {
    if constexpr (sizeof(T) == 2) {
      if (columns > kNarrowestTile) return deformable_conv<T, 2 * kNarrowestTile>;
    }
    return deformable_conv<T, kNarrowestTile>;
  });
}

/// The bytes of a row that always share their offsets.
int slice_bytes(const Problem& problem, const ConvShape& shape) {
  const int offset_channels = Deformation(problem, shape).group_channels.value;
  const bool spans_groups = offset_channels % shape.channels == 0;
  const int channels = spans_groups
                           ? shape.row_channels()
                           : std::gcd(shape.groups > 1 ? std::gcd(offset_channels, shape.channels) : offset_channels,
                                      shape.row_channels());
  return channels * shape.element_bytes();
}

/// Microseconds, fitted to an H100.
double estimate(const HopperSchedule& s, const ConvShape& shape) {
  const double turns = ceil_div(s.tiles, s.clusters);
  const double stage = shape.planes() == 2 ? 0.7 : 0.55 + 0.0004 * s.columns;
  return turns * (s.blocks_per_rank * stage + 0.004 * s.columns) + (s.split > 1 ? 0.5 + 0.008 * s.columns : 0);
}

/// The rings are short, since what shared memory leaves is the cache in which neighbouring taps meet.
void lay_out_memory(HopperSchedule& s, const ConvShape& shape) {
  constexpr int kWeightBytes = 72 << 10;
  s.pixel_stages = kGatheringTeams + 2;
  s.weight_stages = kWeightBytes / s.weight_stage_bytes;
  s.weights_stay = s.blocks_per_rank <= s.weight_stages && (s.clusters == s.tiles || s.clusters % s.column_tiles == 0);
  s.residual_bytes = s.finished_bands() * shape.staging_bytes();
  s.partial_sum_bytes = s.split > 1 ? s.finished_bands() * s.split * kPartialSumBytes : 0;
}

/// The fastest first.
std::vector<HopperSchedule> ranked_schedules(const ConvShape& shape, int sample_bytes, const Card& card) {
  std::vector<HopperSchedule> schedules;
  const int widest = shape.planes() == 1 && shape.filters > kNarrowestTile ? 2 * kNarrowestTile : kNarrowestTile;
  for (int columns = kNarrowestTile; columns <= widest; columns *= 2) {
    for (const int split : {1, 2, 3, 4, 6, 8}) {
      HopperSchedule s{columns, 1, Sharing::None, split};
      if (!lay_out_tiles(s, shape)) continue;
      // Large clusters do not fill every group of multiprocessors.
      const int slots = split > 2 ? card.multiprocessors * 10 / 11 : card.multiprocessors;
      if (split > 1 && int64_t(s.tiles) * split > slots) continue;
      s.clusters = std::min(s.tiles, slots);
      lay_out_memory(s, shape);
      s.microseconds = estimate(s, shape);
      if (s.shared_bytes() + sample_bytes <= card.shared_bytes_per_block) schedules.push_back(s);
    }
  }
  std::ranges::stable_sort(schedules, {}, &HopperSchedule::microseconds);
  return schedules;
}

bool accepts(const Problem& problem) {
  const std::optional<ConvShape> shape = ConvShape::of(problem);
  HopperSchedule plainest{kNarrowestTile, 1};
  return shape && shape->conv.kind == ops::Conv::Kind::Deformable &&
         shape->multiplies(problem.input(ops::kInput).dtype) && shape->has_aligned_groups() &&
         shape->channels * shape->element_bytes() % kVectorAlignment == 0 &&
         slice_bytes(problem, *shape) >= kVectorAlignment && lay_out_tiles(plainest, *shape);
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const int slice = slice_bytes(problem, shape);
  const int sample_bytes = 4 * kGatheringTeams * (kRowBytes / slice) * kWarpSampleBytes;
  const std::vector<HopperSchedule> schedules = ranked_schedules(shape, sample_bytes, card(workshop.place.index));
  const HopperSchedule& s = schedules[workshop.choose(schedules.size())];
  const int64_t pitch_bytes = problem.input(ops::kInput).pixel_pitch() * shape.element_bytes();
  if (!std::in_range<uint32_t>(pitch_bytes))
    fail(ErrorCode::Unsupported, "the input's pixels lie ", pitch_bytes, " bytes apart, which must be under 4 GiB");
  const Filters filters(problem, FilterOrder::Rows, workshop);
  const ops::Window& window = shape.conv.window;
  // Held by pointer, since a closure does not keep their alignment.
  const auto fixed = std::make_shared<DeformableParameters>(DeformableParameters{
      .dense = hopper_parameters(shape, s, filters),
      .deformation = {problem, shape},
      .rows = {window.y, shape.height},
      .columns = {window.x, shape.width},
      .taps = Divisor(shape.taps()),
      .window_width = Divisor(window.x.size),
      .pitch_bytes = uint32_t(pitch_bytes),
      .slice_shift = std::countr_zero(unsigned(slice / kVectorAlignment)),
      .samples = s.shared_bytes(),
  });
  fixed->dense.destination = Destination(problem, shape, workshop);
  fixed->dense.pixel_step = s.rows();

  const DeformableKernel kernel = kernel_for(shape.dtype, s.columns);
  allow_shared_memory_beside_cache(reinterpret_cast<const void*>(kernel), workshop.place);
  const LaunchShape size{unsigned(s.clusters * s.split), kDeformableThreads, s.shared_bytes() + sample_bytes, s.split};
  const auto run = [=](const Call& call) {
    DeformableParameters p = *fixed;
    const Filters::Addresses addresses = filters.provide(call);
    p.dense.weights = addresses.weights;
    p.dense.bias = addresses.bias;
    p.dense.destination = p.dense.destination.bound(call);
    p.input = call.input(ops::kInput);
    p.deformation.bind(call);
    launch(call.stream, kernel, size, p);
  };
  return {run, filters.scratch_bytes(), to_string(s)};
}

}  // namespace

const Kernel kDeformableConv{"conv_deformable", accepts, matrix_kernel_format, prepare};

}  // namespace convlite::cuda
