// A local layer's input gradient: for each pixel, one product over all the windows that reach it.
#include <numeric>

#include "cuda/gradients/kernels.hpp"
#include "cuda/kernels/ragged_product.hpp"
#include "cuda/kernels/table.hpp"
#include "ops/contraction.hpp"
#include "ops/gradients.hpp"

namespace convlite::cuda {
namespace {

using Op = ops::LocalInputGradient;

/// Along one axis, the windows that reach each pixel. From one to the next, the position and the tap move evenly.
struct Readers {
  struct Run {
    int64_t position = 0;
    int64_t tap = 0;
    int64_t count = 0;
  };

  Readers(const ops::WindowAxis& axis, int64_t pixels, int64_t positions)
      : runs(pixels),
        position_step(axis.dilation / std::gcd(axis.stride, axis.dilation)),
        tap_step(-axis.stride / std::gcd(axis.stride, axis.dilation)) {
    for (int64_t position = 0; position < positions; ++position) {
      for (int64_t tap = 0; tap < axis.size; ++tap) {
        const int64_t pixel = axis.source(position, tap);
        if (pixel < 0 || pixel >= pixels) continue;
        if (runs[pixel].count == 0) runs[pixel] = {position, tap};
        longest = std::max(longest, ++runs[pixel].count);
      }
    }
  }

  std::vector<Run> runs;
  int64_t position_step;
  int64_t tap_step;
  int64_t longest = 1;
};

/// `tensor` as [G, rows, columns], which may start at any position of its other axes.
Operand matrices(Operand tensor, int64_t groups, const Shape& sizes, const Shape& strides, const Shape& other_axes) {
  for (const int64_t axis : other_axes) {
    if (tensor.shape[axis] > 1)
      tensor.alignment = int(std::gcd<int64_t>(tensor.alignment, byte_size(tensor.dtype) * tensor.strides[axis]));
  }
  tensor.shape = {groups, sizes[0], sizes[1]};
  tensor.strides = strides;
  return tensor;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const Op& op = *problem.op.as<Op>();
  const Operand& banks = problem.input(Op::kBanks);
  const Operand& gradient = problem.input(Op::kGradient);
  const Shape& w = banks.strides;
  const Shape& dy = gradient.strides;
  const Shape& dx = problem.output().strides;
  const int64_t images = gradient.shape[0];
  const int64_t filters = gradient.shape[1] / op.groups;
  const int64_t channels = banks.shape[3];
  const Problem contraction{
      ops::Contract{1, 1, op.scale},
      {matrices(banks, op.groups, {channels, filters}, {filters * w[2], w[3], w[2]}, {0, 1, 4, 5}),
       matrices(gradient, op.groups, {filters, images}, {filters * dy[1], dy[1], dy[0]}, {2, 3})},
      {matrices(problem.output(), op.groups, {channels, images}, {channels * dx[1], dx[1], dx[0]}, {2, 3})}};

  const Readers rows(op.window.y, op.height, gradient.shape[2]);
  const Readers columns(op.window.x, op.width, gradient.shape[3]);
  Raggedness raggedness{.grid = {{op.height, op.width}, {dx.sub(2, 4)}},
                        .depth = {{rows.longest, columns.longest},
                                  {Shape{rows.position_step * w[0] + rows.tap_step * w[4],
                                         columns.position_step * w[1] + columns.tap_step * w[5]},
                                   Shape{rows.position_step * dy[2], columns.position_step * dy[3]}}},
                        .boxes = {}};
  for (const Readers::Run& y : rows.runs) {
    for (const Readers::Run& x : columns.runs) {
      raggedness.boxes.push_back({{y.position * w[0] + x.position * w[1] + y.tap * w[4] + x.tap * w[5],
                                   y.position * dy[2] + x.position * dy[3]},
                                  Divisor(std::max<int64_t>(x.count, 1)),
                                  int(y.count * x.count * filters)});
    }
  }
  return prepare_ragged_product(contraction, raggedness, workshop);
}

}  // namespace

const Kernel kLocalInputGradientKernel{
    .name = "local_input_gradient",
    .accepts = is_float_kind_of<Op>,
    .format = [](const Problem&,
                 int index) { return index == Kernel::kOutput ? Format{Format::ChannelsLast, 1, false} : Format{}; },
    .prepare = prepare,
};

}  // namespace convlite::cuda
