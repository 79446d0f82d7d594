#include "core/axes.hpp"
#include "graph/build.hpp"
#include "graph/passes/patterns.hpp"
#include "graph/rewrite.hpp"
#include "ops/matmul.hpp"
#include "ops/norm.hpp"
#include "ops/views.hpp"

namespace convlite::passes {
namespace {

/// Reshape(Transpose(x)) as Transpose(Reshape(x)), if the reshape only splits axes.
Values split_first(Graph& graph, Value x, const Shape& order, const Shape& result) {
  const Shape transposed = graph.shape(x).permuted(order);
  Shape starts;  // For each transposed axis, the first of its parts in the result.
  int part = 0;
  for (const int64_t size : transposed) {
    starts.push_back(part);
    int64_t product = 1;
    while (product < size && part < result.rank()) product *= result[part++];
    if (product != size) return {};
  }
  if (part != result.rank()) return {};
  Shape parts;
  for (const int64_t axis : inverse_order(order)) {
    const int64_t end = axis + 1 < starts.rank() ? starts[axis + 1] : part;
    for (int64_t each = starts[axis]; each < end; ++each) parts.push_back(each);
  }
  return {build::transpose(graph, build::reshape(graph, x, result.permuted(parts)), inverse_order(parts))};
}

/// Runs an operator that treats each row alike on the rows in the order in which they were made.
Values before_transpose(Graph& graph, const Op& op, Values inputs, Value x, const Shape& order) {
  const int last = order.rank() - 1;
  if (order[last] != last) return {};
  if (op.as<ops::MatMul>() != nullptr) {
    const Tensor* weight = graph.constant(inputs[ops::kWeight]);
    if (weight == nullptr) return {};
    Tensor shared = *weight;
    for (int axis = 0; axis < last - 1; ++axis) {
      if (!repeats_along(shared, axis)) return {};
      shared.shape[axis] = graph.shape(x)[axis];
      shared.strides[axis] = 0;
    }
    inputs[ops::kWeight] = graph.add_constant(shared);
    if (const Value residual = optional_at(inputs, ops::kResidual))
      inputs[ops::kResidual] = build::transpose(graph, residual, inverse_order(order));
  }
  inputs[0] = x;
  return {build::transpose(graph, graph.add(op, inputs), order)};
}

}  // namespace

Graph sink_transposes(const Graph& source) {
  return Rewriter::apply(source, [](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    Graph& graph = rewriter.target;
    if (const auto* transpose = node.op.as<ops::Transpose>())
      return {build::transpose(graph, inputs[0], transpose->order)};
    const Node* producer = graph.producer(optional_at(inputs, 0));
    const auto* earlier =
        producer != nullptr && graph.shape(inputs[0]).count() > 0 ? producer->op.as<ops::Transpose>() : nullptr;
    if (const auto* reshape = node.op.as<ops::Reshape>()) {
      const Values split =
          earlier != nullptr ? split_first(graph, producer->inputs[0], earlier->order, reshape->shape) : Values{};
      return split.empty() ? Values{build::reshape(graph, inputs[0], reshape->shape)} : split;
    }
    const bool is_by_rows = node.op.as<ops::MatMul>() != nullptr || node.op.as<ops::LayerNorm>() != nullptr;
    return earlier != nullptr && is_by_rows
               ? before_transpose(graph, node.op, inputs, producer->inputs[0], earlier->order)
               : Values{};
  });
}

}  // namespace convlite::passes
