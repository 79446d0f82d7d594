// Depthwise convolution. A thread has one vector of channels, for a short run of pixels along a row.
// A block has up to sixteen neighbouring vectors, and keeps their weights in shared memory.
#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/filters.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/requantise.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kMostBlockVectors = 16;
constexpr int kMostSharedBytes = 48 << 10;

struct DepthwiseParameters {
  PixelGrid runs;
  Divisor block_vectors;
  Divisor slabs;  // Of channels, one a block.
  DeviceAxis rows;
  DeviceAxis columns;
  ops::Function functions[2];
  Requantisation requantisation;
  int input_zero;
  int images;
  int block_runs;
  int channels;
  int weight_pitch;
  int out_width;
  int64_t input_pitch;
  int64_t residual_pitch;
  int64_t output_pitch;
  const void* input;
  const void* residual;
  void* output;
  const float* weights;  // The bias follows as one more tap.
  bool weights_are_constant;
  bool runs_backwards;
};

constexpr int lanes_of(int element_bytes) { return element_bytes == 4 ? 4 : 8; }

/// A thread's channels of one pixel, as it loads them.
template <class T>
struct Channels {
  __device__ static Channels load_if(bool condition, const T* source, int zero) {
    if constexpr (sizeof(T) == 1) {
      return {ptx::load_global_or({zero * 0x01010101U, zero * 0x01010101U}, condition, source)};
    } else {
      return {ptx::load_global_if<uint4>(condition, source)};
    }
  }

  __device__ void widen(float* v, float zero) const {
    if constexpr (sizeof(T) == 1) {
#pragma unroll
      for (int i = 0; i < 8; ++i) v[i] = centred_byte(i < 4 ? bits.x : bits.y, i % 4, zero);
    } else {
      unpack<T>(bits, v);
    }
  }

  std::conditional_t<sizeof(T) == 1, uint2, uint4> bits;
};

/// Finishes and stores `count` pixels from `first_pixel` on.
template <class T, int kCount>
__device__ __forceinline__ void finish_run(const DepthwiseParameters& p, float (&sums)[kCount], int first_pixel,
                                           int count, int channel) {
  constexpr int kLanes = lanes_of(sizeof(T));
  const auto add_residual = [&] {
    const ByteGrid& grid = p.requantisation.residual;
#pragma unroll
    for (int position = 0; position < kCount / kLanes; ++position) {
      const T* source = static_cast<const T*>(p.residual) + (first_pixel + position) * p.residual_pitch + channel;
      float v[kLanes];
      Channels<T>::load_if(position < count, source, 0).widen(v, grid.zero);
#pragma unroll
      for (int i = 0; i < kLanes; ++i) sums[position * kLanes + i] += sizeof(T) == 1 ? v[i] * grid.scale : v[i];
    }
  };
  if constexpr (sizeof(T) == 1) {
    requantise(p.requantisation, sums, add_residual);
  } else {
    apply_functions(p.functions, p.residual != nullptr, sums, add_residual);
  }
  T* target = static_cast<T*>(p.output) + first_pixel * p.output_pitch + channel;
#pragma unroll
  for (int position = 0; position < kCount / kLanes; ++position, target += p.output_pitch) {
    if (position >= count) return;
    const float* v = sums + position * kLanes;
    if constexpr (sizeof(T) == 1) {
      const uint32_t flip = p.requantisation.result.flip;
      store_eight_bytes(target, 1,
                        {pack_bytes(v[0], v[1], v[2], v[3]) ^ flip, pack_bytes(v[4], v[5], v[6], v[7]) ^ flip},
                        p.channels - channel);
    } else {
      store_vector(target, v, p.channels - channel);
    }
  }
}

/// `kSize` is the side of an undilated square window, or zero for any window and then a run of one.
template <class T, int kSize, int kStride, int kRun>
__global__ void __launch_bounds__(kThreads, 4) depthwise_conv(const __grid_constant__ DepthwiseParameters p) {
  constexpr int kLanes = lanes_of(sizeof(T));
  constexpr int kParts = kLanes / 4;
  extern __shared__ uint4 filters[][kMostBlockVectors];  // [tap][part][vector]
  ptx::release_next_kernel();
  int block = p.runs_backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  int own_run = threadIdx.x;
  const int vector = p.block_vectors.peel(own_run);
  const int channel = (p.slabs.peel(block) * p.block_vectors.value + vector) * kLanes;
  const auto [image, y, run] = p.runs.position(block * p.block_runs + own_run);
  const int first_x = run * kRun;
  const bool has_channels = own_run < p.block_runs && channel < p.channels;
  const bool is_active = has_channels && image < p.images;
  const int taps = kSize > 0 ? kSize * kSize : p.rows.size * p.columns.size;

  if (!p.weights_are_constant) ptx::await_previous_kernel();
  for (int row = own_run; has_channels && row < (taps + 1) * kParts; row += p.block_runs) {
    ptx::copy_common_async(ptx::shared_address(&filters[row][vector]),
                           p.weights + row / kParts * p.weight_pitch + channel + row % kParts * 4);
  }
  ptx::commit_copies();
  ptx::await_previous_kernel();

  const T* const input = static_cast<const T*>(p.input) + channel;
  const auto load_pixel = [&](int source_y, int source_x) {
    const uint32_t pixel = (image * p.rows.extent + source_y) * p.columns.extent + source_x;
    return Channels<T>::load_if(is_active && p.rows.holds(source_y) && p.columns.holds(source_x),
                                input + pixel * p.input_pitch, p.input_zero);
  };
  float weight[kLanes];
  const auto load_weight = [&](int tap) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) unpack<float>(filters[tap * kParts + part][vector], weight + 4 * part);
  };
  float sums[kRun * kLanes];
  const auto start = [&] {
    ptx::await_copies<0>();
    __syncthreads();
    load_weight(taps);
#pragma unroll
    for (int i = 0; i < kRun * kLanes; ++i) sums[i] = weight[i % kLanes];
  };
  const auto add_product = [&](int position, Channels<T> pixel) {
    float v[kLanes];
    pixel.widen(v, float(p.input_zero));
#pragma unroll
    for (int i = 0; i < kLanes; ++i) sums[position * kLanes + i] += v[i] * weight[i];
  };

  if constexpr (kSize == 0) {
    start();
    for (int tap_y = 0; tap_y < p.rows.size; ++tap_y) {
#pragma unroll 3
      for (int tap_x = 0; tap_x < p.columns.size; ++tap_x) {
        load_weight(tap_y * p.columns.size + tap_x);
        add_product(0, load_pixel(p.rows.source(y, tap_y), p.columns.source(first_x, tap_x)));
      }
    }
  } else {
    // As many rows as the registers hold are requested together, since each round trip is most of a small layer's time.
    constexpr int kSpan = (kRun - 1) * kStride + kSize;
    constexpr int kRowsAtOnce = std::clamp((kRun == 1 ? 25 : 18) / kSpan, 1, kSize);
#pragma unroll 1
    for (int first_y = 0; first_y < kSize; first_y += kRowsAtOnce) {
      Channels<T> pixels[kRowsAtOnce][kSpan];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce * kSpan; ++i) {
        const int tap_y = first_y + i / kSpan;
        pixels[i / kSpan][i % kSpan] = load_pixel(tap_y < kSize ? y * kStride - p.rows.pad + tap_y : -1,
                                                  first_x * kStride - p.columns.pad + i % kSpan);
      }
      if (first_y == 0) start();
#pragma unroll
      for (int i = 0; i < kRowsAtOnce * kSize; ++i) {
        if (first_y + i / kSize >= kSize) break;
        load_weight(first_y * kSize + i);
#pragma unroll
        for (int position = 0; position < kRun; ++position)
          add_product(position, pixels[i / kSize][position * kStride + i % kSize]);
      }
    }
  }
  if (is_active)
    finish_run<T>(p, sums, (image * p.runs.height.value + y) * p.out_width + first_x, p.out_width - first_x, channel);
}

struct Variant {
  void (*kernel)(DepthwiseParameters);
  int run;
};

template <class T, int kSize, int kStride>
std::vector<Variant> square_variants() {
  constexpr int kRun = 4 / kStride;
  return {{depthwise_conv<T, kSize, kStride, 1>, 1}, {depthwise_conv<T, kSize, kStride, kRun>, kRun}};
}

/// The shortest run first.
template <class T>
std::vector<Variant> variants_for(const ops::Window& window) {
  const auto is = [&](int size, int stride) {
    return std::ranges::all_of(std::array{window.y, window.x}, [&](const ops::WindowAxis& axis) {
      return axis.size == size && axis.stride == stride && axis.dilation == 1;
    });
  };
  if (is(1, 1)) return {{depthwise_conv<T, 1, 1, 4>, 4}};
  if (is(3, 1)) return square_variants<T, 3, 1>();
  if (is(3, 2)) return square_variants<T, 3, 2>();
  if (is(5, 1)) return square_variants<T, 5, 1>();
  if (is(5, 2)) return square_variants<T, 5, 2>();
  if (is(7, 1)) return square_variants<T, 7, 1>();
  return {{depthwise_conv<T, 0, 0, 1>, 1}};
}

int64_t vectors_of(const ConvShape& shape) { return ceil_div(shape.groups, lanes_of(shape.element_bytes())); }

int64_t shared_bytes(const ConvShape& shape) {
  return (shape.taps() + int64_t{1}) * kMostBlockVectors * lanes_of(shape.element_bytes()) * sizeof(float);
}

bool accepts(const Problem& problem) {
  const std::optional<ConvShape> shape = ConvShape::of(problem);
  return shape && shape->conv.kind == ops::Conv::Kind::Plain && shape->groups > 1 && shape->channels == 1 &&
         shape->filters == 1 && !shape->is_fused() && shape->multiplies(problem.input(ops::kInput).dtype) &&
         byte_size(problem.output().dtype) == shape->element_bytes() && shared_bytes(*shape) <= kMostSharedBytes &&
         shape->pixels() * vectors_of(*shape) < std::numeric_limits<int>::max();
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  std::vector<Variant> variants =
      visit_operand(shape.dtype, [&](auto zero) { return variants_for<decltype(zero)>(shape.conv.window); });
  // Longer runs load less, but only pay once there is work for every multiprocessor.
  const int64_t vectors = vectors_of(shape);
  if (shape.pixels() * vectors > 256 * int64_t(card(workshop.place.index).multiprocessors))
    std::ranges::reverse(variants);
  const Variant variant = variants[workshop.choose(variants.size())];

  const Filters filters(problem, FilterOrder::Depthwise, workshop);
  const int runs = ceil_div(shape.out_width, variant.run);
  const int64_t slabs = ceil_div(vectors, kMostBlockVectors);
  // An even number of vectors is a whole number of 32-byte sectors.
  const int block_vectors = int(slabs == 1 ? vectors : round_up(ceil_div(vectors, slabs), 2));
  const DepthwiseParameters fixed{
      .runs = {Divisor(runs), Divisor(shape.out_height)},
      .block_vectors = Divisor(block_vectors),
      .slabs = Divisor(slabs),
      .rows = {shape.conv.window.y, shape.height},
      .columns = {shape.conv.window.x, shape.width},
      .functions = {shape.conv.epilogue.activation, shape.conv.epilogue.after_residual},
      .requantisation = shape.integer ? Requantisation(*shape.integer, false) : Requantisation(),
      .input_zero = shape.integer ? shape.integer->input_zero : 0,
      .images = shape.images,
      .block_runs = kThreads / block_vectors,
      .channels = shape.groups,
      .weight_pitch = filters.rows(),
      .out_width = shape.out_width,
      .input_pitch = problem.input(ops::kInput).pixel_pitch(),
      .residual_pitch = shape.has_residual ? problem.input(ops::kResidual).pixel_pitch() : 0,
      .output_pitch = problem.output().pixel_pitch(),
      .weights_are_constant = filters.are_constant(),
      .runs_backwards = workshop.runs_backwards(),
  };
  const LaunchShape size{unsigned(slabs * ceil_div(shape.images * shape.out_height * runs, fixed.block_runs)), kThreads,
                         int(shared_bytes(shape))};
  const auto run = [=](const Call& call) {
    DepthwiseParameters p = fixed;
    p.weights = reinterpret_cast<const float*>(filters.provide(call).weights);
    p.input = call.input(ops::kInput);
    p.residual = call.input(ops::kResidual);
    p.output = call.output();
    launch(call.stream, variant.kernel, size, p);
  };
  return {run, filters.scratch_bytes(), text("runs of ", variant.run)};
}

Format format(const Problem& problem, int index) {
  return matrix_kernel_format(problem, index == Kernel::kOutput ? ops::kInput : index);
}

}  // namespace

const Kernel kDepthwiseConv{"conv_depthwise", accepts, format, prepare};

}  // namespace convlite::cuda
