// Depthwise convolution. A thread has one vector of channels, for a short run of pixels along a row.
#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/filters.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/runtime/card.hpp"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

constexpr int kThreads = 128;

struct DepthwiseParameters {
  PixelGrid runs;
  Divisor vectors;
  DeviceAxis rows;
  DeviceAxis columns;
  ops::Function functions[2];
  int threads;
  int channels;
  int weight_pitch;
  int out_width;
  int64_t input_pitch;
  int64_t residual_pitch;
  int64_t output_pitch;
  const void* input;
  const void* residual;
  void* output;
  const float* weights;
  const float* bias;
  bool weights_are_constant;
};

template <int kCount>
__device__ __forceinline__ void load_floats(const float* from, float (&v)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; i += 4) unpack<float>(*reinterpret_cast<const uint4*>(from + i), v + i);
}

/// `kSize` is the side of an undilated square window, or zero for any window and then a run of one.
template <class T, int kSize, int kStride, int kRun>
__global__ void __launch_bounds__(kThreads, 3) depthwise_conv(const __grid_constant__ DepthwiseParameters p) {
  constexpr int kLanes = kVectorLanes<T>;
  ptx::release_next_kernel();
  int index = blockIdx.x * kThreads + threadIdx.x;
  const bool is_idle = index >= p.threads;
  const int channel = p.vectors.peel(index) * kLanes;
  const auto [image, y, run] = p.runs.position(index);
  const int first_x = run * kRun;
  const float* weights = p.weights + channel;
  if (kRun == 1 && p.weights_are_constant) {
    ptx::prefetch_to_l1(p.bias + channel);
#pragma unroll
    for (int tap = 0; tap < kSize * kSize; ++tap) ptx::prefetch_to_l1(weights + tap * p.weight_pitch);
  }
  ptx::await_previous_kernel();
  if (is_idle) return;

  const auto load_pixel = [&](int source_y, int source_x) {
    const T* address = static_cast<const T*>(p.input) +
                       ((image * p.rows.extent + source_y) * p.columns.extent + source_x) * p.input_pitch + channel;
    return p.rows.holds(source_y) && p.columns.holds(source_x) ? *reinterpret_cast<const uint4*>(address) : uint4{};
  };
  float sums[kRun * kLanes];
  float weight[kLanes];
  load_floats(p.bias + channel, weight);
#pragma unroll
  for (int i = 0; i < kRun * kLanes; ++i) sums[i] = weight[i % kLanes];
  const auto add_product = [&](int position, uint4 pixel) {
    float v[kLanes];
    unpack<T>(pixel, v);
#pragma unroll
    for (int i = 0; i < kLanes; ++i) sums[position * kLanes + i] += v[i] * weight[i];
  };

  if constexpr (kSize == 0) {
    for (int tap_y = 0; tap_y < p.rows.size; ++tap_y) {
#pragma unroll 3
      for (int tap_x = 0; tap_x < p.columns.size; ++tap_x, weights += p.weight_pitch) {
        load_floats(weights, weight);
        add_product(0, load_pixel(p.rows.source(y, tap_y), p.columns.source(first_x, tap_x)));
      }
    }
  } else {
    // As many rows as the registers hold are requested together, since each round trip is most of a small layer's time.
    constexpr int kSpan = (kRun - 1) * kStride + kSize;
    constexpr int kRowsAtOnce = std::clamp(28 / kSpan, 1, kSize);
#pragma unroll 1
    for (int first_y = 0; first_y < kSize; first_y += kRowsAtOnce) {
      uint4 pixels[kRowsAtOnce][kSpan];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce * kSpan; ++i) {
        const int tap_y = first_y + i / kSpan;
        pixels[i / kSpan][i % kSpan] = load_pixel(tap_y < kSize ? y * kStride - p.rows.pad + tap_y : -1,
                                                  first_x * kStride - p.columns.pad + i % kSpan);
      }
#pragma unroll
      for (int i = 0; i < kRowsAtOnce * kSize; ++i, weights += p.weight_pitch) {
        if (first_y + i / kSize >= kSize) break;
        load_floats(weights, weight);
#pragma unroll
        for (int position = 0; position < kRun; ++position)
          add_product(position, pixels[i / kSize][position * kStride + i % kSize]);
      }
    }
  }

  const int first_pixel = (image * p.runs.height.value + y) * p.out_width + first_x;
#pragma unroll 1
  for (int pass = 0; pass < 2; ++pass) {
    if (pass == 1 && p.residual != nullptr) {
#pragma unroll
      for (int position = 0; position < kRun; ++position) {
        if (first_x + position >= p.out_width) break;
        float v[kLanes];
        unpack<T>(*reinterpret_cast<const uint4*>(static_cast<const T*>(p.residual) +
                                                  (first_pixel + position) * p.residual_pitch + channel),
                  v);
#pragma unroll
        for (int i = 0; i < kLanes; ++i) sums[position * kLanes + i] += v[i];
      }
    }
    activate(p.functions[pass], sums);
  }
#pragma unroll
  for (int position = 0; position < kRun; ++position) {
    T* target = static_cast<T*>(p.output) + (first_pixel + position) * p.output_pitch + channel;
    if (first_x + position < p.out_width) store_vector(target, sums + position * kLanes, p.channels - channel);
  }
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
  if (is(3, 1)) return square_variants<T, 3, 1>();
  if (is(3, 2)) return square_variants<T, 3, 2>();
  if (is(5, 1)) return square_variants<T, 5, 1>();
  if (is(5, 2)) return square_variants<T, 5, 2>();
  if (is(7, 1)) return square_variants<T, 7, 1>();
  return {{depthwise_conv<T, 0, 0, 1>, 1}};
}

int64_t vectors_of(const ConvShape& shape) { return ceil_div(shape.groups * shape.element_bytes(), kVectorAlignment); }

bool accepts(const Problem& problem) {
  const std::optional<ConvShape> shape = ConvShape::of(problem);
  return shape && shape->conv.kind == ops::Conv::Kind::Plain && shape->groups > 1 && shape->channels == 1 &&
         shape->filters == 1 && shape->side_channels == 0 &&
         problem.input(ops::kInput).dtype == problem.output().dtype &&
         shape->pixels() * vectors_of(*shape) < std::numeric_limits<int>::max() - kThreads;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  std::vector<Variant> variants =
      visit_float(shape.dtype, [&](auto zero) { return variants_for<decltype(zero)>(shape.conv.window); });
  // Longer runs load less, but only pay once there is work for every multiprocessor.
  const int64_t vectors = vectors_of(shape);
  if (shape.pixels() * vectors * shape.taps() > 4000 * int64_t(card(workshop.place.index).multiprocessors))
    std::ranges::reverse(variants);
  const Variant variant = variants[workshop.choose(variants.size())];

  const Filters filters(problem, FilterOrder::Depthwise, workshop);
  const int runs = ceil_div(shape.out_width, variant.run);
  const DepthwiseParameters fixed{
      .runs = {Divisor(runs), Divisor(shape.out_height)},
      .vectors = Divisor(vectors),
      .rows = {shape.conv.window.y, shape.height},
      .columns = {shape.conv.window.x, shape.width},
      .functions = {shape.conv.epilogue.activation, shape.conv.epilogue.after_residual},
      .threads = int(vectors * shape.images * shape.out_height * runs),
      .channels = shape.groups,
      .weight_pitch = filters.rows(),
      .out_width = shape.out_width,
      .input_pitch = problem.input(ops::kInput).pixel_pitch(),
      .residual_pitch = shape.has_residual ? problem.input(ops::kResidual).pixel_pitch() : 0,
      .output_pitch = problem.output().pixel_pitch(),
      .weights_are_constant = filters.are_constant(),
  };
  const auto run = [=](const Call& call) {
    DepthwiseParameters p = fixed;
    const Filters::Addresses addresses = filters.provide(call);
    p.weights = reinterpret_cast<const float*>(addresses.weights);
    p.bias = addresses.bias;
    p.input = call.input(ops::kInput);
    p.residual = call.input(ops::kResidual);
    p.output = call.output();
    launch(call.stream, variant.kernel, {unsigned(ceil_div(p.threads, kThreads)), kThreads}, p);
  };
  return {run, filters.scratch_bytes(), text("runs of ", variant.run)};
}

Format format(const Problem& problem, int index) {
  return matrix_kernel_format(problem, index == Kernel::kOutput ? ops::kInput : index);
}

}  // namespace

const Kernel kDepthwiseConv{"conv_depthwise", accepts, format, prepare};

}  // namespace convlite::cuda
