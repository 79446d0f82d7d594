// Shorthands that compose primitive operators, for readers and passes. Each skips a step that would change nothing.
#pragma once

#include "graph/graph.hpp"
#include "ops/elementwise.hpp"
#include "ops/reduce.hpp"

namespace convlite::build {

Value scalar(Graph& graph, DType dtype, double value);
Value cast(Graph& graph, Value x, DType dtype);

Value reshape(Graph& graph, Value x, const Shape& shape);
Value transpose(Graph& graph, Value x, const Shape& order);
Value slice(Graph& graph, Value x, int axis, int64_t start, int64_t count, int64_t step = 1);
Value expand(Graph& graph, Value x, const Shape& shape);
Value concat(Graph& graph, const Values& parts, int axis);
/// Pads one axis with `value`. Negative amounts crop.
Value pad(Graph& graph, Value x, int axis, int64_t before, int64_t after, double value = 0);
/// A vector, shaped to broadcast along axis 1 of a tensor of `rank` axes.
Value per_channel(Graph& graph, Value vector, int rank);

Value unary(Graph& graph, const ops::Function& function, Value x);
/// Broadcasts as NumPy does.
Value binary(Graph& graph, ops::Binary::Kind kind, Value a, Value b);
Value binary(Graph& graph, ops::Binary::Kind kind, Value a, double b);
/// Reduces the distinct `axes`, and keeps each with size one.
Value reduce(Graph& graph, ops::Reduce::Kind kind, Value x, Shape axes);
/// NumPy's `matmul`.
Value matmul(Graph& graph, Value a, Value b);

/// γ·(x − mean)/√(variance + epsilon) + β over axis 1, as one multiply and one add that a convolution can absorb.
Value batch_norm(Graph& graph, Value x, Value gamma, Value beta, Value mean, Value variance, double epsilon);

/// One axis of an `ops::Resample`.
struct ResampleAxis {
  int64_t taps = 1;
  std::vector<int64_t> positions;  ///< [output size, taps]
  std::vector<double> weights;

  /// Output i is input ⌊i·input/output⌋.
  static ResampleAxis nearest(int64_t input, int64_t output);
};
Value resample(Graph& graph, Value x, const ResampleAxis& rows, const ResampleAxis& columns);

}  // namespace convlite::build
