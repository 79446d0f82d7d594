// Rewrites that let the plain convolution kernels do other operators' work.
#include "core/axes.hpp"
#include "graph/build.hpp"
#include "graph/layout.hpp"
#include "graph/passes/passes.hpp"
#include "graph/rewrite.hpp"
#include "ops/conv.hpp"
#include "ops/integer.hpp"
#include "ops/matmul.hpp"

namespace convlite::passes {
namespace {

/// The [K, N] constant that `value` repeats over its batch axes, as N pointwise filters; or nothing.
Value shared_filters(Graph& graph, Value value) {
  if (const Node* node = graph.producer(value); node != nullptr && node->op.as<ops::DequantiseConstant>() != nullptr) {
    Values parts;
    for (const Value constant : node->inputs) parts.push_back(shared_filters(graph, constant));
    return std::ranges::count(parts, Value{}) == 0 ? graph.add(node->op, parts) : Value{};
  }
  const Tensor* tensor = graph.constant(value);
  if (tensor == nullptr || tensor->shape.count() == 0) return {};
  const int rank = tensor->shape.rank();
  for (int axis = 0; axis < rank - 2; ++axis) {
    if (!repeats_along(*tensor, axis)) return {};
  }
  Tensor matrix = *tensor;
  matrix.shape = tensor->shape.sub(rank - 2, rank);
  matrix.strides = tensor->strides.sub(rank - 2, rank);
  return build::reshape(graph, build::transpose(graph, graph.add_constant(matrix), {1, 0}),
                        {matrix.shape[1], matrix.shape[0], 1, 1});
}

/// One axis of a transposed convolution, seen as a plain one. Output position p + pad_begin = i·stride + phase takes
/// the taps phase, phase + stride, … from inputs i, i − 1, ….
struct PhaseAxis {
  PhaseAxis(const ops::WindowAxis& axis, int64_t input, int64_t output) : phases(axis.stride) {
    if (axis.stride == 1) {
      window = {axis.size, 1, axis.dilation, axis.span() - 1 - axis.pad_begin, axis.span() - 1 - axis.pad_end};
      return;
    }
    const int64_t first = (axis.pad_begin - (axis.pad_begin < 0 ? axis.stride - 1 : 0)) / axis.stride;
    spread = axis.dilation;
    crop = axis.pad_begin - first * axis.stride;
    window.size = ceil_div(axis.span(), axis.stride);
    window.pad_begin = window.size - 1 - first;
    window.pad_end = ceil_div(crop + output, axis.stride) + first - input;
  }

  /// Lays the taps on `axis` of `weight` out as [tap, phase], still on one axis.
  Value arrange(Graph& graph, Value weight, int axis) const {
    const Shape shape = graph.shape(weight);
    if (spread > 1) {
      const Shape single{shape.sub(0, axis + 1).count(), 1, shape.sub(axis + 1, 4).count()};
      weight = build::pad(graph, build::reshape(graph, weight, single), 1, 0, spread - 1);
      weight = build::reshape(graph, weight, shape.with(axis, shape[axis] * spread));
    }
    return build::pad(graph, weight, axis, 0, window.size * phases - graph.shape(weight)[axis]);
  }

  int64_t phases;
  int64_t spread = 1;
  int64_t crop = 0;
  ops::WindowAxis window;
};

Value expand_transposed(Graph& graph, const ops::Conv& conv, Values inputs, const Shape& result) {
  const Shape input = graph.shape(inputs[ops::kInput]);
  const PhaseAxis y(conv.window.y, input[2], result[2]);
  const PhaseAxis x(conv.window.x, input[3], result[3]);
  const int64_t groups = conv.groups;
  const int64_t group_inputs = input[1] / groups;
  const int64_t group_outputs = result[1] / groups;
  const int64_t filters = result[1] * y.phases * x.phases;

  // Filters are ordered [group, phase y, phase x, output], which keeps each pixel's channels together.
  Value weight = x.arrange(graph, y.arrange(graph, inputs[ops::kWeight], 2), 3);
  weight = build::reshape(graph, weight,
                          {groups, group_inputs, group_outputs, y.window.size, y.phases, x.window.size, x.phases});
  weight = build::slice(graph, weight, 3, y.window.size - 1, y.window.size, -1);
  weight = build::slice(graph, weight, 5, x.window.size - 1, x.window.size, -1);
  weight = build::transpose(graph, weight, {0, 4, 6, 2, 1, 3, 5});
  weight = build::reshape(graph, weight, {filters, group_inputs, y.window.size, x.window.size});
  if (filters == result[1]) {
    inputs[ops::kWeight] = weight;
    return graph.add(ops::Conv{.window = {y.window, x.window}, .groups = groups, .epilogue = conv.epilogue}, inputs);
  }
  const auto for_each_phase = [&](Value vector) {
    if (!vector) return vector;
    vector = build::reshape(graph, vector, {groups, 1, group_outputs});
    return build::reshape(graph, build::expand(graph, vector, {groups, y.phases * x.phases, group_outputs}), {filters});
  };

  Value out =
      graph.add(ops::Conv{.window = {y.window, x.window}, .groups = groups, .epilogue = {conv.epilogue.activation}},
                {inputs[ops::kInput], weight, for_each_phase(optional_at(inputs, ops::kBias)),
                 for_each_phase(optional_at(inputs, ops::kScale))});
  const Shape grid = graph.shape(out);
  out = build::reshape(graph, out, {grid[0], groups, y.phases, x.phases, group_outputs, grid[2], grid[3]});
  out = build::transpose(graph, out, {0, 1, 4, 5, 2, 6, 3});
  out = build::reshape(graph, out, {result[0], result[1], grid[2] * y.phases, grid[3] * x.phases});
  out = build::slice(graph, build::slice(graph, out, 2, y.crop, result[2]), 3, x.crop, result[3]);
  if (const Value residual = optional_at(inputs, ops::kResidual))
    out = build::binary(graph, ops::Binary::Kind::Add, out, residual);
  return build::unary(graph, conv.epilogue.after_residual, out);
}

}  // namespace

Graph products_to_convolutions(const Graph& source) {
  return Rewriter::apply(source, [](Rewriter& rewriter, const Node& node, Values inputs) -> Values {
    Graph& graph = rewriter.target;
    const auto* product = node.op.as<ops::MatMul>();
    if (product == nullptr) return {};
    const TensorType& input = graph.type(inputs[ops::kInput]);
    if (!is_float(input.dtype) || input.dtype == DType::F64 || input.shape.count() == 0) return {};
    inputs[ops::kWeight] = shared_filters(graph, inputs[ops::kWeight]);
    if (!inputs[ops::kWeight]) return {};
    const auto as_pixels = [&](Value rows) {
      const Shape& shape = graph.shape(rows);
      return build::transpose(graph, build::reshape(graph, rows, {1, 1, shape.count() / shape.back(), shape.back()}),
                              {0, 3, 1, 2});
    };
    inputs[ops::kInput] = as_pixels(inputs[ops::kInput]);
    if (optional_at(inputs, ops::kResidual)) inputs[ops::kResidual] = as_pixels(inputs[ops::kResidual]);
    const Value pixels = graph.add(ops::Conv{.epilogue = product->epilogue}, inputs);
    return {
        build::reshape(graph, build::transpose(graph, pixels, {0, 2, 3, 1}), rewriter.source.shape(node.outputs[0]))};
  });
}

Graph expand_transposed_convolutions(const Graph& source, const Accepts& keeps) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const auto* conv = node.op.as<ops::Conv>();
    if (conv == nullptr || conv->kind != ops::Conv::Kind::Transposed) return {};
    // An empty result needs no kernel, and its filters could not be cut into phases.
    if (source.shape(node.outputs[0]).count() == 0 || (keeps && keeps(problem_of(source, node)))) return {};
    return {expand_transposed(rewriter.target, *conv, inputs, rewriter.source.shape(node.outputs[0]))};
  });
}

}  // namespace convlite::passes
