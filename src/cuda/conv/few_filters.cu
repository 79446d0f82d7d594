// Float32 convolutions with few filters on a large picture, such as a network's last. The tensor cores would spend
// three products on 32 columns that are mostly padding, so plain multiply-adds are faster.
//
// A block's tile is 32 pixels wide and four high. Each thread sums a column of it over its warp's quarter of the
// channels, and then finishes one pixel.
#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/filters.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/split_float.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

constexpr int kTileWidth = 32;
constexpr int kTileHeight = 4;
constexpr int kThreads = kTileWidth * kTileHeight;
constexpr int kRowVectors = kRowBytes / kVectorAlignment;
/// One vector more than a pixel's chunk puts neighbours in different banks.
constexpr int kPixelVectors = kRowVectors + 1;
constexpr int kMostFilters = 12;
/// With fewer, dividing the sum over a cluster is what matters.
constexpr int kFewestPixels = 96 * kThreads;
constexpr int kMostSharedBytes = 72 << 10;

struct FewFiltersParameters {
  Destination destination;
  PixelGrid tiles;
  DeviceAxis rows;
  DeviceAxis columns;
  Divisor patch_width;
  const float* input;
  const float4* weights;
  const float* bias;
  int64_t pitch;
  int patch_pixels;
  int channels;
  int filters;
};

/// One chunk of `FilterOrder::Rows` becomes [tap][vector][filter].
template <int kFilters>
__device__ void load_weights(const FewFiltersParameters& p, int chunk, float4* weights) {
  constexpr int kPlaneVectors = kBandChannels * kRowVectors;
  const int taps = p.rows.size * p.columns.size;
#pragma unroll 3
  for (int i = threadIdx.x; i < taps * kFilters * kRowVectors; i += kThreads) {
    const int vector = i % kRowVectors;
    const int filter = i / kRowVectors % kFilters;
    const int tap = i / kRowVectors / kFilters;
    const int row = filter_in_column(filter);  // The shuffle is its own inverse.
    const float4* source =
        p.weights + (chunk * taps + tap) * 2 * kPlaneVectors + row * kRowVectors + (vector ^ row % 8);
    const float4 leading = source[0];
    const float4 trailing = source[kPlaneVectors];
    weights[(tap * kRowVectors + vector) * kFilters + filter] = {
        join_parts(leading.x, trailing.x), join_parts(leading.y, trailing.y), join_parts(leading.z, trailing.z),
        join_parts(leading.w, trailing.w)};
  }
}

__device__ void load_patch(const FewFiltersParameters& p, PixelGrid::Position tile, int chunk, float4* patch) {
  const int vector = threadIdx.x % kRowVectors;
  const int channel = (chunk * kRowVectors + vector) * 4;
  if (channel >= p.channels) return;
  const int bytes = min(p.channels - channel, 4) * int(sizeof(float));
  for (int pixel = threadIdx.x / kRowVectors; pixel < p.patch_pixels; pixel += kThreads / kRowVectors) {
    int y = pixel;
    const int x = p.columns.source(tile.x * kTileWidth, 0) + p.patch_width.peel(y);
    y += p.rows.source(tile.y * kTileHeight, 0);
    const bool is_inside = p.rows.holds(y) && p.columns.holds(x);
    const int source = is_inside ? (tile.image * p.rows.extent + y) * p.columns.extent + x : 0;
    ptx::copy_async(ptx::shared_address(patch + pixel * kPixelVectors + vector), p.input + source * p.pitch + channel,
                    is_inside ? bytes : 0);
  }
}

/// Adds one vector of channels, over all taps.
template <int kFilters>
__device__ __forceinline__ void multiply(const FewFiltersParameters& p, const float4* pixels, const float4* weights,
                                         float (&sums)[kTileHeight][kFilters]) {
  const int row_vectors = p.patch_width.value * kPixelVectors;
#pragma unroll 1
  for (int down = 0; down < p.rows.size; ++down, pixels += p.rows.dilation * row_vectors) {
#pragma unroll 1
    for (int across = 0; across < p.columns.size; ++across, weights += kRowVectors * kFilters) {
      float4 x[kTileHeight];
#pragma unroll
      for (int row = 0; row < kTileHeight; ++row)
        x[row] = pixels[row * row_vectors + across * p.columns.dilation * kPixelVectors];
#pragma unroll
      for (int filter = 0; filter < kFilters; ++filter) {
        const float4 w = weights[filter];
#pragma unroll
        for (int row = 0; row < kTileHeight; ++row) {
          float& sum = sums[row][filter];
          sum = fmaf(x[row].w, w.w, fmaf(x[row].z, w.z, fmaf(x[row].y, w.y, fmaf(x[row].x, w.x, sum))));
        }
      }
    }
  }
}

template <int kFilters>
__device__ void finish(const FewFiltersParameters& p, int pixel, float (&sums)[kFilters]) {
  const Destination& to = p.destination;
  apply_functions(to.functions, to.residual != nullptr, sums, [&] {
    const float* residual = static_cast<const float*>(to.residual) + pixel * to.residual_pitch;
#pragma unroll
    for (int filter = 0; filter < kFilters; ++filter) sums[filter] += filter < p.filters ? residual[filter] : 0;
  });
  float* target = static_cast<float*>(to.data) + to.offset(pixel);
#pragma unroll
  for (int filter = 0; filter < kFilters; ++filter) {
    if (filter < p.filters) target[filter * to.strides[1]] = sums[filter];
  }
}

template <int kFilters>
__global__ void __launch_bounds__(kThreads, 4) few_filters_conv(const __grid_constant__ FewFiltersParameters p) {
  extern __shared__ float4 patch[];
  float4* const weights = patch + p.patch_pixels * kPixelVectors;
  ptx::release_next_kernel();
  const PixelGrid::Position tile = p.tiles.position(blockIdx.x);
  const int lane = threadIdx.x % kTileWidth;
  const int warp = threadIdx.x / kTileWidth;

  float parts[kTileHeight][kFilters] = {};
  for (int chunk = 0, vectors = ceil_div(p.channels, 4); vectors > 0; ++chunk, vectors -= kRowVectors) {
    load_weights<kFilters>(p, chunk, weights);
    if (chunk == 0) ptx::await_previous_kernel();
    load_patch(p, tile, chunk, patch);
    ptx::commit_copies();
    ptx::await_copies<0>();
    __syncthreads();
    for (int vector = warp; vector < min(vectors, kRowVectors); vector += kTileHeight)
      multiply(p, patch + lane * kPixelVectors + vector, weights + vector * kFilters, parts);
    __syncthreads();
  }

  auto* const exchange = reinterpret_cast<float (*)[kTileHeight][kFilters][kTileWidth]>(patch);
#pragma unroll
  for (int i = 0; i < kTileHeight * kFilters; ++i)
    exchange[warp][i / kFilters][i % kFilters][lane] = parts[i / kFilters][i % kFilters];
  __syncthreads();
  float sums[kFilters];
#pragma unroll
  for (int filter = 0; filter < kFilters; ++filter) {
    sums[filter] = p.bias[filter];
#pragma unroll
    for (int part = 0; part < kTileHeight; ++part) sums[filter] += exchange[part][warp][filter][lane];
  }
  const int pixel = p.destination.pixel({tile.image, tile.y * kTileHeight + warp, tile.x * kTileWidth + lane});
  if (pixel >= 0) finish(p, pixel, sums);
}

struct Tiling {
  explicit Tiling(const ConvShape& shape)
      : filters(round_up(shape.filters, 3)),
        patch_width(kTileWidth - 1 + shape.conv.window.x.span()),
        patch_pixels(patch_width * (kTileHeight - 1 + shape.conv.window.y.span())),
        shared_bytes(std::max<int64_t>(
            patch_pixels * kPixelVectors * kVectorAlignment + int64_t(shape.taps()) * filters * kRowBytes,
            int64_t(kThreads * sizeof(float)) * kTileHeight * filters)) {}

  int filters;  ///< That the kernel is compiled for.
  int64_t patch_width;
  int64_t patch_pixels;
  int64_t shared_bytes;
};

bool accepts(const Problem& problem) {
  const std::optional<ConvShape> shape = ConvShape::of(problem);
  if (!shape || shape->conv.kind != ops::Conv::Kind::Plain || shape->dtype != DType::F32 || shape->is_fused() ||
      shape->groups > 1 || !shape->multiplies(problem.input(ops::kInput).dtype) || !shape->has_constant_coefficients)
    return false;
  const auto is_dense = [](const ops::WindowAxis& axis) { return axis.stride == 1 && axis.span() <= kTileWidth; };
  return shape->filters <= kMostFilters && shape->taps() > 1 && shape->pixels() >= kFewestPixels &&
         shape->out_width >= kTileWidth - 8 && shape->out_height >= kTileHeight && is_dense(shape->conv.window.y) &&
         is_dense(shape->conv.window.x) && Tiling(*shape).shared_bytes <= kMostSharedBytes;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const Tiling tiling(shape);
  const Filters filters(problem, FilterOrder::Rows, workshop);
  const int tiles_across = ceil_div(shape.out_width, kTileWidth);
  const int tiles_down = ceil_div(shape.out_height, kTileHeight);
  const FewFiltersParameters fixed{.destination = Destination(problem, shape),
                                   .tiles = {Divisor(tiles_across), Divisor(tiles_down)},
                                   .rows = {shape.conv.window.y, shape.height},
                                   .columns = {shape.conv.window.x, shape.width},
                                   .patch_width = Divisor(tiling.patch_width),
                                   .pitch = problem.input(ops::kInput).pixel_pitch(),
                                   .patch_pixels = int(tiling.patch_pixels),
                                   .channels = shape.channels,
                                   .filters = shape.filters};
  const std::array kernels{few_filters_conv<3>, few_filters_conv<6>, few_filters_conv<9>, few_filters_conv<12>};
  const auto kernel = kernels[tiling.filters / 3 - 1];
  allow_shared_memory(reinterpret_cast<const void*>(kernel), workshop.place);
  const LaunchShape size{unsigned(shape.images * tiles_down * tiles_across), kThreads, int(tiling.shared_bytes)};
  return {[=](const Call& call) {
    FewFiltersParameters p = fixed;
    const Filters::Addresses addresses = filters.provide(call);
    p.destination = p.destination.bound(call);
    p.input = call.input<float>(ops::kInput);
    p.weights = reinterpret_cast<const float4*>(addresses.weights);
    p.bias = addresses.bias;
    launch(call.stream, kernel, size, p);
  }};
}

}  // namespace

const Kernel kFewFiltersConv{"conv_few_filters", accepts, matrix_kernel_format, prepare};

}  // namespace convlite::cuda
