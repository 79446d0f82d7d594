// Chooses and prepares launches of the kernel for a network's first convolution.
#include "cuda/conv/filters.hpp"
#include "cuda/conv/fused_ops.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/stem_kernel.cuh"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

constexpr int kMostSharedBytes = 96 << 10;
constexpr int kShortTile = 8;
constexpr int kTallTile = 2 * kStemMostThreads / 32;

ops::Pool pool_of(const Problem& problem) { return cuda::pool_of(problem.op).value_or(ops::Pool{}); }

StemAxis axis_of(const ops::WindowAxis& conv, const ops::WindowAxis& pool, int input, int output, int tile) {
  return {{conv, input}, {pool, output}, int((tile - pool.size) / pool.stride + 1)};
}

struct Variant {
  Variant(const Problem& problem, const ConvShape& shape, int tile_height, int tile_bands)
      : height(tile_height),
        bands(tile_bands),
        rows(axis_of(shape.conv.window.y, pool_of(problem).window.y, shape.height, shape.out_height, height)),
        columns(axis_of(shape.conv.window.x, pool_of(problem).window.x, shape.width, shape.out_width, kStemTileWidth)),
        tiles_down(ceil_div(int(problem.output().shape[2]), rows.tile_outputs)),
        tiles_across(ceil_div(int(problem.output().shape[3]), columns.tile_outputs)),
        steps(stem_steps(shape)),
        patch_width((kStemTileWidth - 1) * shape.conv.window.x.stride + shape.conv.window.x.span()),
        patch_pixels(patch_width * ((height - 1) * shape.conv.window.y.stride + shape.conv.window.y.span())),
        staging_vectors(shape.is_pooled ? height * kStemTileWidth * bands * 4
                                        : height / 2 * bands * shape.staging_bytes() / 16),
        shared_bytes((int64_t(steps) * (bands * kStemStepVectors + 2) + staging_vectors) * 16 +
                     (patch_pixels + 1) * kStemChannels * shape.element_bytes()) {}

  int height;
  int bands;
  StemAxis rows;
  StemAxis columns;
  int tiles_down;
  int tiles_across;
  int steps;
  int64_t patch_width;
  int64_t patch_pixels;
  int staging_vectors;
  int64_t shared_bytes;
};

bool accepts(const Problem& problem) {
  const std::optional<ConvShape> shape = ConvShape::of(problem);
  if (!shape || shape->conv.kind != ops::Conv::Kind::Plain || (shape->integer && !shape->has_usual_integers) ||
      shape->groups > 1 || shape->channels > kStemChannels || shape->filters > 1 << 16 || shape->has_residual ||
      !shape->conv.epilogue.after_residual.is_identity() || shape->side_channels > 0) {
    return false;
  }
  if (shape->integer && is_half(problem.input(ops::kInput).dtype)) return false;
  const ops::Pool pool = pool_of(problem);
  const auto is_small = [](const ops::WindowAxis& axis) {
    return axis.size <= 3 && axis.dilation == 1 && axis.stride == 2;
  };
  const bool pool_fits = pool.kind == ops::Pool::Kind::Max && is_small(pool.window.y) && is_small(pool.window.x) &&
                         shape->filters % 8 == 0 && shape->dtype != DType::F32 &&
                         problem.output().dtype == shape->dtype;
  const bool has_small_pictures = int64_t(shape->height) * shape->width * kVectorAlignment < int64_t{1} << 31;
  return (pool_fits || !shape->is_pooled) && has_small_pictures &&
         Variant(problem, *shape, kShortTile, 1).shared_bytes <= kMostSharedBytes;
}

/// Large tiles reread least, but small ones are soonest done while there are multiprocessors to spare. In float32 the
/// multiplies outweigh the rereading, and more blocks hide it.
std::vector<Variant> ranked_variants(const Problem& problem, const ConvShape& shape, const Card& card) {
  std::vector<Variant> variants;
  for (const int bands : {2, 1}) {
    for (const int height : {kTallTile, kShortTile}) {
      const Variant variant(problem, shape, height, bands);
      if (variant.shared_bytes <= kMostSharedBytes &&
          (bands == 1 || (shape.filters > kBandChannels && shape.dtype != DType::F32)))
        variants.push_back(variant);
    }
  }
  std::ranges::stable_sort(variants, {}, [&](const Variant& v) {
    const int64_t blocks =
        int64_t(shape.images) * v.tiles_down * v.tiles_across * ceil_div(shape.filters, v.bands * kBandChannels);
    const int rereading = shape.dtype == DType::F32 ? -1 : 1;
    return ceil_div<int64_t>(blocks, card.multiprocessors) * (2 * v.height + rereading) * (1 + 2 * v.bands);
  });
  return variants;
}

ByteGrid input_grid_of(const Problem& problem, const ConvShape& shape) {
  if (!shape.integer) return {};
  const auto* stem = problem.op.as<IntegerStem>();
  return ByteGrid(stem != nullptr && stem->input ? *stem->input
                                                 : ops::Quantisation{DType::U8, 1, shape.integer->input_zero});
}

auto kernel_for(DType dtype, int bands) {
  return visit_operand(
      dtype, [&]<class T>(T) { return bands == 1 ? stem_conv<T, 1> : stem_conv < T, sizeof(T) == 4 ? 1 : 2 > ; });
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const Card& gpu = card(workshop.place.index);
  const Operand& input = problem.input(ops::kInput);
  if (Layout{{DType::U8, input.shape.with(0, 1)}, input.strides}.extent().size() >= int64_t{1} << 31) {
    fail(ErrorCode::Unsupported, "the strides ", input.strides, " spread one picture over more than 2^31 elements");
  }
  const std::vector<Variant> variants = ranked_variants(problem, shape, gpu);
  const Variant v = variants[workshop.choose(variants.size())];
  const Filters filters(problem, FilterOrder::Stem, workshop);
  const StemParameters fixed{
      .destination = Destination(problem, shape, workshop, false),
      .tiles = {Divisor(v.tiles_across), Divisor(v.tiles_down)},
      .rows = v.rows,
      .columns = v.columns,
      .input = StridedFloats(input),
      .input_grid = input_grid_of(problem, shape),
      .patch_width = Divisor(v.patch_width),
      .window_width = Divisor(shape.conv.window.x.size),
      .tap_words = Divisor(stem_channels(shape) * shape.element_bytes() / 4),
      .tile_columns = Divisor(v.columns.tile_outputs),
      .tile_count = shape.images * v.tiles_down * v.tiles_across,
      .patch_pixels = int(v.patch_pixels),
      .staging_vectors = v.staging_vectors,
      .channels = shape.channels,
      .filters = shape.filters,
      .steps = v.steps,
      .pools = shape.is_pooled,
      .weights_are_constant = filters.are_constant(),
  };
  const auto kernel = kernel_for(shape.dtype, v.bands);
  allow_shared_memory(reinterpret_cast<const void*>(kernel), workshop.place);
  const int threads = v.height / 2 * 32;
  const int columns = ceil_div(shape.filters, v.bands * kBandChannels);
  const int slots = gpu.multiprocessors * resident_blocks(reinterpret_cast<const void*>(kernel), threads,
                                                          int(v.shared_bytes), workshop.place);
  const LaunchShape size{{unsigned(std::min(fixed.tile_count, ceil_div(slots, columns))), unsigned(columns)},
                         unsigned(threads),
                         int(v.shared_bytes)};
  const auto run = [=](const Call& call) {
    StemParameters p = fixed;
    const Filters::Addresses addresses = filters.provide(call);
    p.weights = reinterpret_cast<const uint4*>(addresses.weights);
    p.bias = addresses.bias;
    p.input.data = call.input(ops::kInput);
    p.destination = p.destination.bound(call);
    launch(call.stream, kernel, size, p);
  };
  return {run, filters.scratch_bytes(), text(v.height, "x", kStemTileWidth, " pixels by ", v.bands * kBandChannels)};
}

Format format(const Problem& problem, int index) {
  if (index == ops::kInput) return {};
  const bool needs_vectors = index == Kernel::kOutput && cuda::pool_of(problem.op);
  return matrix_kernel_format(problem, needs_vectors ? ops::kInput : index);
}

}  // namespace

const Kernel kStemConv{"conv_stem", accepts, format, prepare};

}  // namespace convlite::cuda
