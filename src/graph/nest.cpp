#include "graph/nest.hpp"

#include <limits>

#include "ops/contraction.hpp"
#include "ops/epilogue.hpp"

namespace convlite {
namespace {

Axes axes_of(const Operand& first, int first_axis, const Operand& second, int second_axis, int count) {
  return Axes{first.shape.sub(first_axis, first_axis + count),
              {first.strides.sub(first_axis, first_axis + count), second.strides.sub(second_axis, second_axis + count)}}
      .simplified();
}

Axes swapped(const Axes& axes) { return {axes.shape, {axes.strides[1], axes.strides[0]}}; }

}  // namespace

int64_t spacing(const Axes& axes, int operand) {
  return axes.shape.count() > 1 ? std::abs(axes.strides[operand].back()) : std::numeric_limits<int64_t>::max();
}

ProductNest::ProductNest(const Problem& problem) {
  const Operand& result = problem.output();
  const Operand& a = problem.input(ops::kInput);
  const Operand& b = problem.input(ops::kWeight);
  const auto* contract = problem.op.as<ops::Contract>();
  const int batch_axes = contract != nullptr ? contract->batch_axes : a.shape.rank() - 2;
  const int depth_axes = contract != nullptr ? contract->depth_axes : 1;
  const int first_column = a.shape.rank() - depth_axes;
  rows = axes_of(a, batch_axes, result, batch_axes, first_column - batch_axes);
  columns = axes_of(b, batch_axes + depth_axes, result, first_column, result.shape.rank() - first_column);
  depth = axes_of(a, first_column, b, batch_axes, depth_axes);
  if (spacing(depth, 0) != 1) depth = swapped(swapped(depth).simplified());
  const auto strides = [&](int input) {
    return (problem.input(input) ? problem.input(input) : result).strides.sub(0, batch_axes);
  };
  batches = Nest<kRoles>{result.shape.sub(0, batch_axes),
                         {result.strides.sub(0, batch_axes), strides(left_input()), strides(right_input()),
                          strides(ops::kResidual)}}
                .simplified();
  if (spacing(rows, 1) < spacing(columns, 1) && !problem.input(ops::kBias) && !problem.input(ops::kScale)) transpose();
}

void ProductNest::transpose() {
  transposed = !transposed;
  std::swap(rows, columns);
  depth = swapped(depth);
  std::swap(batches.strides[kLeft], batches.strides[kRight]);
}

}  // namespace convlite
