// Chooses and prepares launches of the mma.sync convolution kernel.
#include <algorithm>

#include "cuda/conv/filters.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/mma_kernel.cuh"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

struct Variant {
  void (*kernel)(MmaParameters);
  void (*finish)(MmaParameters);  // Null where the sum cannot be split.
  int rows;
  int columns;
  int shared_bytes;
  int split = 1;
  double microseconds = 0;
};

template <class Config, bool kDeforms>
Variant variant_of() {
  Variant variant{mma_conv<Config, kDeforms>, nullptr, Config::kRows, Config::kColumns,
                  Config::kSharedBytes + (kDeforms ? kSampleBytes : 0)};
  if constexpr (Config::kStacks == 1)
    variant.finish = mma_conv_finish<MmaConfig<typename Config::T, 1, Config::kColumns, 2>>;
  return variant;
}

template <class T>
std::vector<Variant> tile_variants(bool deforms) {
  if constexpr (sizeof(T) == 4) {
    if (deforms) return {variant_of<MmaConfig<T, 1, 64, 2>, true>()};
    return {variant_of<MmaConfig<T, 1, 32, 4>, false>(), variant_of<MmaConfig<T, 1, 64, 3>, false>()};
  } else {
    if constexpr (sizeof(T) == 2) {
      if (deforms) return {variant_of<MmaConfig<T, 1, 64, 2>, true>(), variant_of<MmaConfig<T, 1, 128, 2>, true>()};
    }
    return {variant_of<MmaConfig<T, 1, 32, 6>, false>(), variant_of<MmaConfig<T, 1, 64, 4>, false>(),
            variant_of<MmaConfig<T, 2, 128, 3>, false>()};
  }
}

int column_tiles(const Variant& variant, const ConvShape& shape) {
  return shape.groups * ceil_div(shape.filters, variant.columns);
}

int64_t tiles(const Variant& variant, const ConvShape& shape) {
  return int64_t(ceil_div(shape.pixels(), variant.rows)) * column_tiles(variant, shape);
}

/// A lone block is bound by the latency of each stage, and a full multiprocessor by its throughput.
double estimate(const Variant& v, const ConvShape& shape, const Card& card) {
  const bool deforms = shape.conv.kind == ops::Conv::Kind::Deformable;
  const double products = v.rows * v.columns * (shape.planes() == 2 ? 3 : 1) / 4096.0;
  const double stage_latency = deforms ? 0.8 + 0.1 * products : 0.08 + 0.14 * products;
  const double stage_work = (deforms ? 0.3 : 0.0009 * (v.rows + v.columns)) + 0.075 * products;
  const double blocks = double(ceil_div<int64_t>(tiles(v, shape) * v.split, card.multiprocessors));
  const double stages = ceil_div(shape.depth(), v.split) + 2;
  return stages * std::max(stage_latency, blocks * stage_work) + (v.split > 1 ? 2.2 + 0.003 * v.split * v.columns : 0);
}

std::vector<Variant> ranked_variants(const ConvShape& shape, const Card& card) {
  const bool deforms = shape.conv.kind == ops::Conv::Kind::Deformable;
  std::vector<Variant> variants;
  for (Variant v : visit_operand(shape.dtype, [&](auto zero) { return tile_variants<decltype(zero)>(deforms); })) {
    for (const int split : {1, 2, 3, 4, 6, 9, 12, 18, 24}) {
      const bool leaves_idle_ranks = (split - 1) * ceil_div(shape.depth(), split) >= shape.depth();
      if (split > 1 && (v.finish == nullptr || leaves_idle_ranks || tiles(v, shape) * split > 4 * card.multiprocessors))
        continue;
      v.split = split;
      v.microseconds = estimate(v, shape, card);
      variants.push_back(v);
    }
  }
  std::ranges::stable_sort(variants, {}, &Variant::microseconds);
  return variants;
}

bool accepts(const Problem& problem) {
  const std::optional<ConvShape> shape = ConvShape::of(problem);
  if (!shape || shape->is_fused() || !shape->multiplies(problem.input(ops::kInput).dtype) ||
      !shape->has_aligned_groups())
    return false;
  if (shape->conv.kind != ops::Conv::Kind::Deformable) return shape->conv.kind == ops::Conv::Kind::Plain;
  // A stage's channels come in whole vectors, and share their offsets.
  const int offset_channels = Deformation(problem, *shape).group_channels.value;
  const bool has_one_offset_group = offset_channels == shape->groups * shape->channels;
  return shape->channels * shape->element_bytes() % kVectorAlignment == 0 &&
         (has_one_offset_group ||
          (offset_channels % shape->row_channels() == 0 && shape->channels % shape->row_channels() == 0));
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const std::vector<Variant> variants = ranked_variants(shape, card(workshop.place.index));
  const Variant v = variants[workshop.choose(variants.size())];
  const Filters filters(problem, FilterOrder::Rows, workshop);
  const ops::Window& window = shape.conv.window;
  const MmaParameters fixed{
      .destination = Destination(problem, shape, workshop),
      .images = shape.images,
      .rows = {window.y, shape.height},
      .columns = {window.x, shape.width},
      .deformation = shape.conv.kind == ops::Conv::Kind::Deformable ? Deformation(problem, shape) : Deformation(),
      .pitch = problem.input(ops::kInput).pixel_pitch(),
      .column_tiles = Divisor(column_tiles(v, shape)),
      .group_column_tiles = Divisor(column_tiles(v, shape) / shape.groups),
      .taps = Divisor(shape.taps()),
      .window_width = Divisor(window.x.size),
      .depth = shape.depth(),
      .depth_per_rank = ceil_div(shape.depth(), v.split),
      .split = v.split,
      .group_channels = shape.channels,
      .group_filters = shape.filters,
      .group_rows = filters.rows() / shape.groups,
      .weight_rows = filters.rows(),
  };
  allow_shared_memory(reinterpret_cast<const void*>(v.kernel), workshop.place);
  const auto tile_count = unsigned(tiles(v, shape));
  const auto run = [=](const Call& call) {
    MmaParameters p = fixed;
    const Filters::Addresses addresses = filters.provide(call);
    p.weights = addresses.weights;
    p.bias = addresses.bias;
    p.input = call.input(ops::kInput);
    p.partial_sums = reinterpret_cast<uint4*>(static_cast<char*>(call.scratch) + filters.scratch_bytes());
    p.destination = p.destination.bound(call);
    p.deformation.bind(call);
    launch(call.stream, v.kernel, {{tile_count, unsigned(v.split)}, kMmaThreads, v.shared_bytes}, p);
    if (v.split > 1) launch(call.stream, v.finish, {tile_count, kMmaThreads}, p);
  };
  const size_t partial_bytes = v.split > 1 ? sizeof(float) * v.split * tile_count * v.rows * v.columns : 0;
  return {run, filters.scratch_bytes() + partial_bytes, text(v.rows, "x", v.columns, " split ", v.split)};
}

}  // namespace

const Kernel kMmaConv{"conv_mma", accepts, matrix_kernel_format, prepare};

}  // namespace convlite::cuda
