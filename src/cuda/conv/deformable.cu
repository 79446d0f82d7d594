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

int widest_tile(const ConvShape& shape) { return shape.planes() == 1 ? 2 * kNarrowestTile : kNarrowestTile; }

struct Variant {
  HopperSchedule each;  ///< Of one sharer, as if that were a thread block.
  int sharers;
  int sample_bytes;

  /// The shared memory that is one sharer's alone.
  int own_bytes() const { return each.weight_stages * each.weight_stage_bytes + each.residual_bytes; }
  int shared_bytes() const { return each.shared_bytes() + (sharers - 1) * own_bytes() + sample_bytes; }
};

DeformableKernel kernel_for(DType dtype, const Variant& v) {
  return visit_float(dtype, [&]<class T>(T) -> DeformableKernel {
    constexpr int kWidest = kNarrowestTile * 4 / sizeof(T);
    return v.sharers > 1               ? deformable_conv<DeformableConfig<T, kWidest, kMostSharers>>
           : v.each.columns == kWidest ? deformable_conv<DeformableConfig<T, kWidest, 1>>
                                       : deformable_conv<DeformableConfig<T, kNarrowestTile, 1>>;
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
double estimate(const Variant& v, const ConvShape& shape) {
  const HopperSchedule& s = v.each;
  const double turns = ceil_div(s.tiles, s.clusters);
  const double stage = (shape.planes() == 2 ? 0.7 : 0.55 + 0.0004 * s.columns) * (v.sharers > 1 ? 1.35 : 1);
  return turns * (s.blocks_per_rank * stage + 0.004 * s.columns) + (s.split > 1 ? 0.5 + 0.008 * s.columns : 0);
}

/// None where the convolution cannot be divided so.
std::optional<Variant> variant_of(const ConvShape& shape, int slices, HopperSchedule s, int sharers, const Card& card) {
  // The rings are short, since what shared memory leaves is the cache in which neighbouring taps meet.
  constexpr int kWeightBytes = 72 << 10;
  constexpr int kPixelStages = 5;
  static_assert(kPixelStages >= gathering_teams(1), "a team that skipped a whole lap would mistake a barrier's phase");
  // Large clusters do not fill every group of multiprocessors.
  const int slots = s.split > 2 ? card.multiprocessors * 10 / 11 : card.multiprocessors * sharers;
  if (!lay_out_tiles(s, shape) || s.column_tiles / shape.groups % sharers != 0) return std::nullopt;
  if (s.split > 1 && int64_t(s.tiles) * s.split > slots) return std::nullopt;
  s.clusters = std::min(s.tiles, slots);
  s.pixel_stages = kPixelStages;
  s.weight_stages = kWeightBytes / s.weight_stage_bytes;
  s.weights_stay = s.blocks_per_rank <= s.weight_stages && (s.clusters == s.tiles || s.clusters % s.column_tiles == 0);
  s.residual_bytes = s.finished_bands() * shape.staging_bytes();
  s.partial_sum_bytes = s.split > 1 ? s.finished_bands() * s.split * kPartialSumBytes : 0;
  const Variant v{s, sharers, 4 * gathering_teams(sharers) * slices * kWarpSampleBytes};
  return v.shared_bytes() <= card.shared_bytes_per_block ? std::optional(v) : std::nullopt;
}

/// The fastest first.
std::vector<Variant> ranked_variants(const ConvShape& shape, int slices, const Card& card) {
  std::vector<Variant> variants;
  const auto consider = [&](int columns, int split, int sharers) {
    if (const auto v = variant_of(shape, slices, {columns, 1, Sharing::None, split}, sharers, card))
      variants.push_back(*v);
  };
  for (int columns = kNarrowestTile; columns <= widest_tile(shape); columns *= 2) {
    for (const int split : {1, 2, 3, 4, 6, 8}) consider(columns, split, 1);
  }
  consider(widest_tile(shape), 1, kMostSharers);
  std::ranges::stable_sort(variants, {}, [&](const Variant& v) { return estimate(v, shape); });
  return variants;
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
  const std::vector<Variant> variants = ranked_variants(shape, kRowBytes / slice, card(workshop.place.index));
  const Variant& v = variants[workshop.choose(variants.size())];
  const HopperSchedule& s = v.each;
  const int64_t pitch_bytes = problem.input(ops::kInput).pixel_pitch() * shape.element_bytes();
  if (!std::in_range<uint32_t>(pitch_bytes))
    fail(ErrorCode::Unsupported, "the input's pixels lie ", pitch_bytes, " bytes apart, which must be under 4 GiB");
  const Filters filters(problem, FilterOrder::Rows, workshop);
  const ops::Window& window = shape.conv.window;
  // Held by pointer, since a closure does not keep their alignment.
  const auto fixed = std::make_shared<DeformableParameters>(DeformableParameters{
      .deformation = {problem, shape},
      .rows = {window.y, shape.height},
      .columns = {window.x, shape.width},
      .taps = Divisor(shape.taps()),
      .window_width = Divisor(window.x.size),
      .pitch_bytes = uint32_t(pitch_bytes),
      .slice_shift = std::countr_zero(unsigned(slice / kVectorAlignment)),
      .samples = v.shared_bytes() - v.sample_bytes,
  });
  for (int sharer = 0; sharer < v.sharers; ++sharer) {
    HopperParameters& dense = fixed->dense[sharer] = hopper_parameters(shape, s, filters);
    dense.destination = Destination(problem, shape, workshop);
    dense.pixel_step = s.rows();
    dense.pixel_ring.counts_lanes = shape.planes() == 2;  // Floats reach the tensor cores through registers.
    dense.weight_ring.barriers += sharer * s.weight_stages * kBarrierPairBytes;
    dense.weight_ring.data += sharer * v.own_bytes();
    dense.residual_staging += sharer * v.own_bytes();
  }

  const DeformableKernel kernel = kernel_for(shape.dtype, v);
  allow_shared_memory_beside_cache(reinterpret_cast<const void*>(kernel), workshop.place);
  const LaunchShape size{unsigned(s.clusters / v.sharers * s.split), kDeformableWarpgroups * 128, v.shared_bytes(),
                         s.split};
  const auto run = [=](const Call& call) {
    DeformableParameters p = *fixed;
    const Filters::Addresses addresses = filters.provide(call);
    for (HopperParameters& dense : p.dense) {
      dense.weights = addresses.weights;
      dense.bias = addresses.bias;
      dense.destination = dense.destination.bound(call);
    }
    p.input = call.input(ops::kInput);
    p.deformation.bind(call);
    launch(call.stream, kernel, size, p);
  };
  return {run, filters.scratch_bytes(), text(v.sharers, " of ", s.rows(), "x", s.columns, " split ", s.split)};
}

}  // namespace

const Kernel kDeformableConv{"conv_deformable", accepts, matrix_kernel_format, prepare};

}  // namespace convlite::cuda
