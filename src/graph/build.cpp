#include "graph/build.hpp"

#include <utility>

#include "ops/matmul.hpp"
#include "ops/spatial.hpp"
#include "ops/views.hpp"

namespace convlite::build {

using Kind = ops::Binary::Kind;

Value scalar(Graph& graph, DType dtype, double value) {
  return graph.add_constant(Tensor::from_reals({dtype, {}}, {&value, 1}));
}

Value cast(Graph& graph, Value x, DType dtype) {
  return graph.dtype(x) == dtype ? x : graph.add(ops::Copy{dtype}, {x});
}

Value reshape(Graph& graph, Value x, const Shape& shape) {
  const Node* producer = graph.producer(x);
  if (graph.shape(x) == shape) return x;
  if (producer != nullptr && producer->op.as<ops::Reshape>() != nullptr)
    return reshape(graph, producer->inputs[0], shape);
  return graph.add(ops::Reshape{shape}, {x});
}

Value transpose(Graph& graph, Value x, const Shape& order) {
  const Value result = graph.add(ops::Transpose{order}, {x});
  if (std::is_sorted(order.begin(), order.end())) return x;
  const Node* producer = graph.producer(x);
  const auto* earlier = producer != nullptr ? producer->op.as<ops::Transpose>() : nullptr;
  return earlier != nullptr ? transpose(graph, producer->inputs[0], earlier->order.permuted(order)) : result;
}

Value slice(Graph& graph, Value x, int axis, int64_t start, int64_t count, int64_t step) {
  const Value result = graph.add(ops::Slice{axis, start, count, step}, {x});
  return step == 1 && count == graph.shape(x)[axis] ? x : result;
}

Value expand(Graph& graph, Value x, const Shape& shape) {
  return graph.shape(x) == shape ? x : graph.add(ops::Expand{shape}, {x});
}

Value concat(Graph& graph, const Values& parts, int axis) {
  return parts.size() == 1 ? parts[0] : graph.add(ops::Concat{axis}, parts);
}

Value pad(Graph& graph, Value x, int axis, int64_t before, int64_t after, double value) {
  const Shape shape = graph.shape(x);
  const auto border = [&](int64_t size) {
    return expand(graph, scalar(graph, graph.dtype(x), value), shape.with(axis, size));
  };
  const int64_t size = shape[axis] + before + after;
  require(size >= 0, "padding of ", before, " and ", after, " crops more than axis ", axis, " of ", shape, " has");
  const int64_t kept = shape[axis] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  if (kept <= 0) return border(size);
  Values parts{slice(graph, x, axis, std::max<int64_t>(-before, 0), kept)};
  if (before > 0) parts.insert(parts.begin(), border(before));
  if (after > 0) parts.push_back(border(after));
  return concat(graph, parts, axis);
}

Value per_channel(Graph& graph, Value vector, int rank) {
  require(rank >= 2, "a tensor of ", rank, " axes has no channels");
  return reshape(graph, vector, Shape::filled(rank, 1).with(1, graph.shape(vector).count()));
}

Value unary(Graph& graph, const ops::Function& function, Value x) {
  return function.is_identity() ? x : graph.add(ops::Unary{function}, {x});
}

Value binary(Graph& graph, Kind kind, Value a, Value b) {
  const Shape shape = broadcast(graph.shape(a), graph.shape(b));
  return graph.add(ops::Binary{kind}, {expand(graph, a, shape), expand(graph, b, shape)});
}

Value binary(Graph& graph, Kind kind, Value a, double b) {
  return binary(graph, kind, a, scalar(graph, graph.dtype(a), b));
}

Value reduce(Graph& graph, ops::Reduce::Kind kind, Value x, Shape axes) {
  std::sort(axes.begin(), axes.end());
  // Each run of neighbouring axes is merged into its last one, and reduced in one step.
  for (int first = 0, last = 0; first < axes.rank(); first = ++last) {
    while (last + 1 < axes.rank() && axes[last + 1] == axes[last] + 1) ++last;
    Shape merged = graph.shape(x);
    for (int i = first; i < last; ++i) merged[axes[last]] *= std::exchange(merged[axes[i]], 1);
    x = graph.add(ops::Reduce{kind, int(axes[last])}, {reshape(graph, x, merged)});
  }
  return x;
}

Value matmul(Graph& graph, Value a, Value b) {
  const Shape left = graph.shape(a);
  const Shape right = graph.shape(b);
  require(left.rank() > 0 && right.rank() > 0, "cannot multiply ", left, " by ", right);
  if (left.rank() == 1 || right.rank() == 1) {
    const Value product = left.rank() == 1 ? matmul(graph, reshape(graph, a, {1, left[0]}), b)
                                           : matmul(graph, a, reshape(graph, b, {right[0], 1}));
    const Shape& shape = graph.shape(product);
    const Shape shorter = shape.sub(0, shape.rank() - 1);
    return reshape(graph, product, right.rank() == 1 ? shorter : shorter.with(shape.rank() - 2, shape.back()));
  }
  const Shape batch = broadcast(left.sub(0, left.rank() - 2), right.sub(0, right.rank() - 2));
  const auto batched = [&](Value x, const Shape& own) {
    Shape shape = batch;
    shape.push_back(own[own.rank() - 2]);
    shape.push_back(own.back());
    return expand(graph, x, shape);
  };
  return graph.add(ops::MatMul{}, {batched(a, left), batched(b, right)});
}

Value batch_norm(Graph& graph, Value x, Value gamma, Value beta, Value mean, Value variance, double epsilon) {
  const TensorType type = graph.type(x);
  const DType wide = graph.constant(variance) != nullptr || type.dtype == DType::F64 ? DType::F64 : DType::F32;
  const auto widen = [&](Value vector) { return cast(graph, per_channel(graph, vector, type.shape.rank()), wide); };
  const Value deviation = unary(graph, {ops::Function::Kind::Sqrt}, binary(graph, Kind::Add, widen(variance), epsilon));
  const Value scale = binary(graph, Kind::Div, widen(gamma), deviation);
  const Value shift = binary(graph, Kind::Sub, widen(beta), binary(graph, Kind::Mul, scale, widen(mean)));
  require(graph.shape(shift)[1] == type.shape[1], "input ", type.shape, " has ", type.shape[1],
          " channels, but the statistics have ", graph.shape(shift)[1]);
  const Value scaled = binary(graph, Kind::Mul, x, cast(graph, scale, type.dtype));
  return binary(graph, Kind::Add, scaled, cast(graph, shift, type.dtype));
}

ResampleAxis ResampleAxis::nearest(int64_t input, int64_t output) {
  ResampleAxis axis{1, std::vector<int64_t>(output), std::vector<double>(output, 1)};
  for (int64_t i = 0; i < output; ++i) axis.positions[i] = i * input / output;
  return axis;
}

Value resample(Graph& graph, Value x, const ResampleAxis& rows, const ResampleAxis& columns) {
  Values inputs{x};
  for (const ResampleAxis* axis : {&rows, &columns}) {
    const Shape shape{int64_t(axis->positions.size()) / axis->taps, axis->taps};
    inputs.push_back(graph.add_constant(Tensor::from_integers({DType::I32, shape}, axis->positions)));
    inputs.push_back(graph.add_constant(Tensor::from_reals({DType::F32, shape}, axis->weights)));
  }
  return graph.add(ops::Resample{}, inputs);
}

}  // namespace convlite::build
