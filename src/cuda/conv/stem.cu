// A network's first convolution, in a 16-bit type, straight from the caller's picture in any layout.
//
// A block copies the patch under its tile to shared memory as pixels of four channels. One multiply step then covers
// four taps, and a thread's share of it is one such pixel.
#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/filters.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / 32;
constexpr int kTileWidth = 16;
constexpr int kChannels = 4;
constexpr int kMostSharedBytes = 96 << 10;
/// A step's vectors of weights for one band.
constexpr int kStepVectors = 64;

struct StemParameters {
  Destination destination;
  PixelGrid tiles;
  DeviceAxis rows;
  DeviceAxis columns;
  StridedFloats input;
  Divisor patch_width;
  Divisor window_width;
  const uint4* weights;
  const float* bias;
  int tile_count;
  int tile_height;
  int patch_pixels;
  int channels;
  int filters;
  int steps;
  bool weights_are_constant;
};

/// Requests several pixels for each thread before it uses any.
template <class T, class In>
__device__ void load_patch(const StemParameters& p, int image, int top, int left, uint2* patch) {
  constexpr int kAtOnce = 4;
  const In* picture = static_cast<const In*>(p.input.data) + p.input.offset(image);
  for (int first = threadIdx.x; first < p.patch_pixels; first += kAtOnce * kThreads) {
    In v[kAtOnce][kChannels];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      int y = first + i * kThreads;
      const bool is_needed = y < p.patch_pixels;
      const int x = left + p.patch_width.peel(y);
      const int channels = is_needed && p.rows.holds(top + y) && p.columns.holds(x) ? p.channels : 0;
      const In* source = picture + p.input.offset(0, 0, top + y, x);
#pragma unroll
      for (int c = 0; c < kChannels; ++c) v[i][c] = c < channels ? source[c * p.input.strides[1]] : In{};
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i * kThreads >= p.patch_pixels) break;
      patch[first + i * kThreads] = {pack_pair<T>(float(v[i][0]), float(v[i][1])),
                                     pack_pair<T>(float(v[i][2]), float(v[i][3]))};
    }
  }
}

template <class T, int kBands>
__global__ void __launch_bounds__(kThreads, 3) stem_conv(const __grid_constant__ StemParameters p) {
  extern __shared__ uint4 weights[];
  int* const tap_offsets = reinterpret_cast<int*>(weights + kBands * p.steps * kStepVectors);
  uint2* const patch = reinterpret_cast<uint2*>(tap_offsets + 4 * p.steps);
  const int lane = threadIdx.x % 32;
  const int first_filter = blockIdx.y * kBands * kBandChannels;

  ptx::release_next_kernel();
  if (!p.weights_are_constant) ptx::await_previous_kernel();
  const int vectors = min(kBands, ceil_div(p.filters - first_filter, int{kBandChannels})) * p.steps * kStepVectors;
  const uint4* own_weights = p.weights + blockIdx.y * kBands * p.steps * kStepVectors;
  for (int i = threadIdx.x; i < vectors; i += kThreads)
    ptx::copy_async(ptx::shared_address(weights + i), own_weights + i);
  ptx::commit_copies();
  for (int tap = threadIdx.x; tap < 4 * p.steps; tap += kThreads) {
    int y = tap;
    const int x = p.window_width.peel(y);
    tap_offsets[tap] = y < p.rows.size ? y * p.rows.dilation * p.patch_width.value + x * p.columns.dilation : -1;
  }
  ptx::await_previous_kernel();

  for (int tile = blockIdx.x; tile < p.tile_count; tile += gridDim.x) {
    const auto [image, tile_y, tile_x] = p.tiles.position(tile);
    const int top = tile_y * p.tile_height;
    const int left = tile_x * kTileWidth;
    if (p.input.dtype == DType::F32) {
      load_patch<T, float>(p, image, p.rows.source(top, 0), p.columns.source(left, 0), patch);
    } else {
      load_patch<T, T>(p, image, p.rows.source(top, 0), p.columns.source(left, 0), patch);
    }
    ptx::await_copies<0>();
    __syncthreads();

    for (int row = threadIdx.x / 32; row < p.tile_height && top + row < p.destination.height; row += kWarps) {
      float sums[kBands * kBandSums];
      start_sums(sums, p.bias + first_filter);
      const uint2* window = patch + row * p.rows.stride * p.patch_width.value + lane / 4 * p.columns.stride;
#pragma unroll 2
      for (int step = 0; step < p.steps; ++step) {
        const int offset = tap_offsets[4 * step + lane % 4];
        const uint2 upper = offset >= 0 ? window[offset] : uint2{};
        const uint2 lower = offset >= 0 ? window[offset + 8 * p.columns.stride] : uint2{};
        const uint32_t a[] = {upper.x, lower.x, upper.y, lower.y};
#pragma unroll
        for (int half = 0; half < 2 * kBands; ++half) {
          const uint4 b = weights[(half / 2 * p.steps + step) * kStepVectors + half % 2 * 32 + lane];
          ptx::mma<T>(sums + 8 * half, a, b.x, b.y);
          ptx::mma<T>(sums + 8 * half + 4, a, b.z, b.w);
        }
      }
      const int x = left + lane / 4;
      Epilogue<T, kBands>(p.destination, {image, top + row, x}, {image, top + row, x + 8}, first_filter, p.filters, ~0U,
                          0, 0)
          .finish(sums);
    }
    __syncthreads();
  }
}

struct Variant {
  Variant(const ConvShape& shape, int height)
      : tile_height(height),
        bands(shape.filters > kBandChannels ? 2 : 1),
        steps(ceil_div(shape.taps(), 4)),
        patch_width((kTileWidth - 1) * shape.conv.window.x.stride + shape.conv.window.x.span()),
        patch_pixels(patch_width * ((height - 1) * shape.conv.window.y.stride + shape.conv.window.y.span())),
        shared_bytes(int64_t(steps) * (bands * kStepVectors + 1) * 16 + patch_pixels * 8),
        tiles(shape.images * ceil_div(shape.out_height, height) * ceil_div(shape.out_width, kTileWidth)) {}

  int tile_height;
  int bands;
  int steps;
  int64_t patch_width;
  int64_t patch_pixels;
  int64_t shared_bytes;
  int tiles;
};

bool accepts(const Problem& problem) {
  const std::optional<ConvShape> shape = ConvShape::of(problem);
  return shape && shape->conv.kind == ops::Conv::Kind::Plain && is_half(shape->dtype) && shape->groups == 1 &&
         shape->channels <= kChannels && shape->filters <= 1 << 16 && !shape->has_residual &&
         shape->side_channels == 0 && Variant(*shape, kWarps).shared_bytes <= kMostSharedBytes;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const int slots = 3 * card(workshop.place.index).multiprocessors;
  // Taller tiles reread less, as long as there are enough of them to share out evenly.
  std::vector<Variant> variants{{shape, kWarps}};
  for (const int height : {2 * kWarps, 4 * kWarps}) {
    const Variant taller(shape, height);
    const bool is_better =
        taller.tiles >= 4 * slots && round_up(shape.out_height, height) * 16 <= shape.out_height * 17;
    if (taller.shared_bytes <= kMostSharedBytes) variants.insert(is_better ? variants.begin() : variants.end(), taller);
  }
  const Variant v = variants[workshop.choose(variants.size())];

  const Filters filters(problem, FilterOrder::Stem, workshop);
  const StemParameters fixed{
      .destination = Destination(problem, shape),
      .tiles = {Divisor(ceil_div(shape.out_width, kTileWidth)), Divisor(ceil_div(shape.out_height, v.tile_height))},
      .rows = {shape.conv.window.y, shape.height},
      .columns = {shape.conv.window.x, shape.width},
      .input = StridedFloats(problem.input(ops::kInput)),
      .patch_width = Divisor(v.patch_width),
      .window_width = Divisor(shape.conv.window.x.size),
      .tile_count = v.tiles,
      .tile_height = v.tile_height,
      .patch_pixels = int(v.patch_pixels),
      .channels = shape.channels,
      .filters = shape.filters,
      .steps = v.steps,
      .weights_are_constant = filters.are_constant(),
  };
  const auto kernel = shape.dtype == DType::F16 ? (v.bands == 1 ? stem_conv<f16, 1> : stem_conv<f16, 2>)
                                                : (v.bands == 1 ? stem_conv<bf16, 1> : stem_conv<bf16, 2>);
  allow_shared_memory(reinterpret_cast<const void*>(kernel), workshop.place);
  const int columns = ceil_div(shape.filters, v.bands * kBandChannels);
  const LaunchShape size{
      {unsigned(std::min(v.tiles, ceil_div(slots, columns))), unsigned(columns)}, kThreads, int(v.shared_bytes)};
  const auto run = [=](const Call& call) {
    StemParameters p = fixed;
    const Filters::Addresses addresses = filters.provide(call);
    p.weights = reinterpret_cast<const uint4*>(addresses.weights);
    p.bias = addresses.bias;
    p.input.data = call.input(ops::kInput);
    p.destination = p.destination.bound(call);
    launch(call.stream, kernel, size, p);
  };
  return {run, filters.scratch_bytes(), text(v.tile_height, "x", kTileWidth, " pixels")};
}

Format format(const Problem& problem, int index) {
  return index == ops::kInput ? Format{} : matrix_kernel_format(problem, index);
}

}  // namespace

const Kernel kStemConv{"conv_stem", accepts, format, prepare};

}  // namespace convlite::cuda
