// Convolution with one thread a result, on any strides.
#include "cuda/conv/fused_ops.hpp"
#include "cuda/conv/kernels.hpp"
#include "cuda/conv/requantise.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/runtime/activation.cuh"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {
namespace {

struct DirectParameters {
  StridedFloats inputs[ops::kProductInputs];  // The weight's last four axes.
  StridedFloats output;
  int64_t bank_strides[2];  // Of a local convolution's weight; otherwise zero.
  Deformation deformation;
  DeviceAxis rows;
  DeviceAxis columns;
  ops::Epilogue epilogue;
  Requantisation requantisation;
  float input_zero;
  int64_t count;
  int out_height;
  int out_width;
  int filters;
  int group_filters;
  int group_channels;
};

template <class T>
__device__ float read_tap(const DirectParameters& p, int image, int channel, int out_y, int out_x, int tap_y,
                          int tap_x) {
  const StridedFloats& input = p.inputs[ops::kInput];
  const int y = p.rows.source(out_y, tap_y);
  const int x = p.columns.source(out_x, tap_x);
  if (p.deformation.offsets.data == nullptr)
    return p.rows.holds(y) && p.columns.holds(x) ? input.at(image, channel, y, x) - p.input_zero : 0;
  const BilinearSample sample = Deformation::sample(
      p.rows, p.columns, y, x, p.deformation.shift<T>(image, out_y, out_x, channel, tap_y * p.columns.size + tap_x));
  float value = 0;
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const int pixel = sample.pixels[corner];
    if (pixel >= 0)
      value += sample.weights[corner] * input.at(image, channel, pixel / p.columns.extent, pixel % p.columns.extent);
  }
  return value;
}

template <class Out, class Sum>
__global__ void direct_conv(const __grid_constant__ DirectParameters p) {
  const int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  ptx::join_chain();
  if (index >= p.count) return;
  const int filter = int(index % p.filters);
  const int pixel = int(index / p.filters);
  const int x = pixel % p.out_width;
  const int y = pixel / p.out_width % p.out_height;
  const int image = pixel / p.out_width / p.out_height;
  const StridedFloats& weight = p.inputs[ops::kWeight];
  const int64_t bank = y * p.bank_strides[0] + x * p.bank_strides[1];

  Sum total = 0;
  for (int tap_y = 0; tap_y < p.rows.size; ++tap_y) {
    for (int tap_x = 0; tap_x < p.columns.size; ++tap_x) {
      Sum tap_sum = 0;
      for (int c = 0; c < p.group_channels; ++c) {
        tap_sum += Sum(read_tap<Out>(p, image, filter / p.group_filters * p.group_channels + c, y, x, tap_y, tap_x) *
                       weight.element(bank + weight.offset(filter, c, tap_y, tap_x)));
      }
      total += tap_sum;
    }
  }
  float sum[] = {float(total)};
  if (p.inputs[ops::kScale].data != nullptr) sum[0] *= p.inputs[ops::kScale].at(filter);
  if (p.inputs[ops::kBias].data != nullptr) sum[0] += p.inputs[ops::kBias].at(filter);
  const StridedFloats& residual = p.inputs[ops::kResidual];
  if constexpr (std::is_integral_v<Sum>) {
    const ByteGrid& grid = p.requantisation.residual;
    requantise(p.requantisation, sum, [&] {
      sum[0] += centred_byte(int(residual.at(image, filter, y, x)) ^ grid.flip, 0, grid.zero) * grid.scale;
    });
  } else {
    activate(p.epilogue.activation, sum);
    if (residual.data != nullptr) sum[0] += residual.at(image, filter, y, x);
    activate(p.epilogue.after_residual, sum);
  }
  Out& target = static_cast<Out*>(const_cast<void*>(p.output.data))[p.output.offset(image, filter, y, x)];
  target =
      sizeof(Out) == 1 ? Out(float(uint8_t(pack_bytes(sum[0], 0, 0, 0) ^ p.requantisation.result.flip))) : Out(sum[0]);
}

using DirectKernel = void (*)(DirectParameters);

DirectKernel kernel_for(const ConvShape& shape, DType result) {
  if (ops::is_byte(result)) return direct_conv<uint8_t, int>;
  return visit_float(result, [&](auto zero) -> DirectKernel {
    return shape.integer ? direct_conv<decltype(zero), int> : direct_conv<decltype(zero), float>;
  });
}

Launch prepare(const Problem& problem, Workshop& /*workshop*/) {
  const ConvShape shape = *ConvShape::of(problem);
  DirectParameters fixed{
      .inputs = {StridedFloats(problem.input(ops::kInput)), StridedFloats(problem.input(ops::kWeight)),
                 StridedFloats(problem.input(ops::kBias)), StridedFloats(problem.input(ops::kScale)),
                 StridedFloats(problem.input(ops::kResidual))},
      .output = StridedFloats(problem.output()),
      .deformation = shape.conv.kind == ops::Conv::Kind::Deformable ? Deformation(problem, shape) : Deformation(),
      .rows = {shape.conv.window.y, shape.height},
      .columns = {shape.conv.window.x, shape.width},
      .epilogue = shape.conv.epilogue,
      .requantisation = shape.integer ? Requantisation(*shape.integer, false) : Requantisation(),
      .input_zero = shape.integer ? float(shape.integer->input_zero) : 0,
      .count = problem.output().shape.count(),
      .out_height = shape.out_height,
      .out_width = shape.out_width,
      .filters = shape.groups * shape.filters,
      .group_filters = shape.filters,
      .group_channels = shape.channels};
  if (shape.conv.kind == ops::Conv::Kind::Local) {
    const Shape& strides = problem.input(ops::kWeight).strides;
    std::copy_n(strides.begin(), 2, fixed.bank_strides);
    std::copy_n(strides.begin() + 2, 4, fixed.inputs[ops::kWeight].strides);
  }
  const DirectKernel kernel = kernel_for(shape, problem.output().dtype);
  return {[=](const Call& call) {
    constexpr int kThreads = 128;
    DirectParameters p = fixed;
    for (int i = 0; i < ops::kProductInputs; ++i) p.inputs[i].data = call.input(i);
    p.output.data = call.output();
    p.deformation.bind(call);
    launch(call.stream, kernel, {unsigned(ceil_div(p.count, kThreads)), kThreads}, p);
  }};
}

}  // namespace

const Kernel kDirectConv{
    .name = "conv_direct",
    .accepts =
        [](const Problem& problem) {
          const std::optional<ConvShape> shape = ConvShape::of(problem);
          const bool converts = problem.input(ops::kInput).dtype != problem.output().dtype;
          return shape && !shape->is_fused() && problem.op.as<IntegerStem>() == nullptr &&
                 (!converts || shape->conv.kind != ops::Conv::Kind::Deformable) &&
                 shape->conv.kind != ops::Conv::Kind::Transposed;
        },
    .format =
        [](const Problem&, int index) {
          return index == Kernel::kOutput ? Format{Format::ChannelsLast, kVectorAlignment, false} : Format{};
        },
    .prepare = prepare,
};

}  // namespace convlite::cuda
