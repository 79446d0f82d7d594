#include "graph/detector_layers.hpp"

#include "graph/build.hpp"

namespace convlite::build {
namespace {

using Kind = ops::Binary::Kind;
using Update = std::function<Value(Value)>;

Value scaled(Graph& graph, Value x, double factor) { return factor == 1 ? x : binary(graph, Kind::Mul, x, factor); }

/// `x` with its first `count` elements along `axis` replaced by their `update`.
Value update_front(Graph& graph, Value x, int axis, int64_t count, const Update& update) {
  const int64_t rest = graph.shape(x)[axis] - count;
  const Value front = update(slice(graph, x, axis, 0, count));
  return rest == 0 ? front : concat(graph, {front, slice(graph, x, axis, count, rest)}, axis);
}

/// `x` with `count` elements along `axis`, `step` apart, replaced by their `update`.
Value update_spaced(Graph& graph, Value x, int axis, int64_t count, int64_t step, const Update& update) {
  if (step == 1) return update_front(graph, x, axis, count, update);
  return update_front(graph, x, axis, count * step, [&](Value front) {
    const Shape shape = graph.shape(front);
    const Shape runs{shape.sub(0, axis).count() * count, step, shape.sub(axis + 1, shape.rank()).count()};
    const Value updated = update_front(graph, reshape(graph, front, runs), 1, 1, [&](Value firsts) {
      return reshape(graph, update(reshape(graph, firsts, shape.with(axis, count))), runs.with(1, 1));
    });
    return reshape(graph, updated, shape);
  });
}

}  // namespace

Value reorg(Graph& graph, Value x, int64_t stride) {
  const Shape shape = graph.shape(x);
  require(shape.rank() == 4, "input ", shape, " must have 4 axes");
  require(stride > 0 && shape[2] % stride == 0 && shape[3] % stride == 0 && shape[1] % stride == 0 &&
              shape[1] / stride % stride == 0,
          "stride ", stride, " must divide the height and width of ", shape, ", and its square the channels");
  x = reshape(graph, x, {shape[0], shape[1] / stride / stride, shape[2], stride, shape[3], stride});
  x = transpose(graph, x, {0, 3, 5, 1, 2, 4});
  return reshape(graph, x, {shape[0], shape[1] * stride * stride, shape[2] / stride, shape[3] / stride});
}

Value shortcut(Graph& graph, Value target, Value source, double target_scale, double source_scale) {
  const Shape to = graph.shape(target);
  const Shape from = graph.shape(source);
  require(to.rank() == 4 && from.rank() == 4 && to[0] == from[0], "inputs ", to, " and ", from,
          " must have 4 axes and one batch size");
  if (to.count() == 0 || from.count() == 0) return target;
  const std::function<Value(Value, Value, int)> add_from = [&](Value part, Value addend, int axis) {
    if (axis == 4) {
      return binary(graph, Kind::Add, scaled(graph, part, target_scale), scaled(graph, addend, source_scale));
    }
    const int64_t count = std::min(to[axis], from[axis]);
    const auto step = [&](const Shape& own) { return axis == 1 ? 1 : own[axis] / count; };
    return update_spaced(graph, part, axis, count, step(to), [&](Value met) {
      return add_from(met, slice(graph, addend, axis, 0, count, step(from)), axis + 1);
    });
  };
  return add_from(target, source, 1);
}

}  // namespace convlite::build
