// A pointwise convolution of one pixel, such as a classifier at batch 1. Each weight is used once, so the time is that
// of reading them, and plain loads start on that sooner and more widely than a tile's ring does.
//
// A block has eight rows of `FilterOrder::Rows`. Each 64 of its threads take a slice of their depth.
#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/filters.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/split_float.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

constexpr int kRows = 8;
constexpr int kRowVectors = kRowBytes / kVectorAlignment;
constexpr int kSlices = 8;
constexpr int kThreads = kSlices * kRows * kRowVectors;

struct LonePixelParameters {
  Destination destination;
  const void* input;
  const uint4* weights;
  const float* bias;
  int channels;
  int filters;
  int depth;
  int weight_rows;
};

template <class T>
__device__ void finish(const LonePixelParameters& p, int filter, float sum) {
  const Destination& to = p.destination;
  float value[] = {sum + p.bias[filter]};
  apply_functions(to.functions, to.residual != nullptr, value,
                  [&] { value[0] += float(static_cast<const T*>(to.residual)[filter]); });
  if (to.widens) {
    static_cast<float*>(to.data)[filter * to.strides[1]] = value[0];
  } else {
    static_cast<T*>(to.data)[filter * to.strides[1]] = T(value[0]);
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2) lone_pixel_conv(const __grid_constant__ LonePixelParameters p) {
  constexpr int kLanes = kVectorLanes<T>;
  constexpr int kPlanes = sizeof(T) == 4 ? 2 : 1;
  constexpr int kAtOnce = 4;
  __shared__ float parts[kSlices][kRows];
  ptx::release_next_kernel();
  const int slice = threadIdx.x / (kRows * kRowVectors);
  const int row = threadIdx.x / kRowVectors % kRows;
  const int vector = threadIdx.x % kRowVectors ^ row;
  const uint4* const own = p.weights + blockIdx.x * kRows * kRowVectors + threadIdx.x % (kRows * kRowVectors);

  float sum = 0;
#pragma unroll 1
  for (int done = 0; done < p.depth; done += kAtOnce * kSlices) {
    uint4 weights[kAtOnce][kPlanes];
#pragma unroll
    for (int i = 0; i < kAtOnce * kPlanes; ++i) {
      const int depth = done + i / kPlanes * kSlices + slice;
      weights[i / kPlanes][i % kPlanes] = ptx::load_global_if<uint4>(
          depth < p.depth, own + (int64_t(depth) * kPlanes + i % kPlanes) * p.weight_rows * kRowVectors);
    }
    if (done == 0) ptx::await_previous_kernel();
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int channel = ((done + i * kSlices + slice) * kRowVectors + vector) * kLanes;
      float x[kLanes];
      float w[kPlanes][kLanes];
      unpack<T>(ptx::load_global_if<uint4>(channel < p.channels, static_cast<const T*>(p.input) + channel), x);
#pragma unroll
      for (int plane = 0; plane < kPlanes; ++plane) unpack<T>(weights[i][plane], w[plane]);
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const float weight = kPlanes == 2 ? join_parts(w[0][lane], w[kPlanes - 1][lane]) : w[0][lane];
        sum += (channel + lane < p.channels ? x[lane] : 0) * weight;
      }
    }
  }
#pragma unroll
  for (int bit = 1; bit < kRowVectors; bit *= 2) sum += __shfl_xor_sync(~0U, sum, bit);
  if (vector == 0) parts[slice][row] = sum;
  __syncthreads();

  const int filter = filter_in_column(blockIdx.x * kRows + threadIdx.x);
  if (threadIdx.x >= kRows || filter >= p.filters) return;
  sum = 0;
#pragma unroll
  for (const auto& part : parts) sum += part[threadIdx.x];
  finish<T>(p, filter, sum);
}

bool accepts(const Problem& problem) {
  const std::optional<ConvShape> shape = ConvShape::of(problem);
  return shape && shape->conv.kind == ops::Conv::Kind::Plain && !shape->integer && !shape->is_fused() &&
         shape->groups == 1 && shape->pixels() == 1 && shape->conv.window.is_pointwise() &&
         shape->multiplies(problem.input(ops::kInput).dtype) && shape->has_constant_coefficients;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const Filters filters(problem, FilterOrder::Rows, workshop);
  const LonePixelParameters fixed{.destination = Destination(problem, shape),
                                  .channels = shape.channels,
                                  .filters = shape.filters,
                                  .depth = shape.depth(),
                                  .weight_rows = filters.rows()};
  const auto kernel = visit_float(shape.dtype, [](auto zero) { return &lone_pixel_conv<decltype(zero)>; });
  return {[=](const Call& call) {
    LonePixelParameters p = fixed;
    const Filters::Addresses addresses = filters.provide(call);
    p.destination = p.destination.bound(call);
    p.input = call.input(ops::kInput);
    p.weights = reinterpret_cast<const uint4*>(addresses.weights);
    p.bias = addresses.bias;
    launch(call.stream, kernel, {unsigned(filters.rows() / kRows), kThreads}, p);
  }};
}

}  // namespace

const Kernel kLonePixelConv{"conv_lone_pixel", accepts, matrix_kernel_format, prepare};

}  // namespace convlite::cuda
