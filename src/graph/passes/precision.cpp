#include <map>

#include "graph/build.hpp"
#include "graph/passes/passes.hpp"
#include "graph/rewrite.hpp"

namespace convlite::passes {
namespace {

bool is_adjustable(DType dtype) { return dtype == DType::F32 || is_half(dtype); }

/// Converts a broadcast constant's distinct elements only.
Value cast_constant(Graph& graph, Value value, DType dtype) {
  const Tensor& tensor = *graph.constant(value);
  Tensor distinct = tensor;
  for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
    if (tensor.strides[axis] == 0) distinct.shape[axis] = std::min<int64_t>(tensor.shape[axis], 1);
  }
  return build::expand(graph, build::cast(graph, graph.add_constant(distinct), dtype), tensor.shape);
}

}  // namespace

Graph apply_precision(const Graph& source, std::optional<DType> precision, const ComputeType& compute_type) {
  std::map<std::pair<int, DType>, Value> casts;
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, Values inputs) -> Values {
    Graph& graph = rewriter.target;
    const auto* copy = node.op.as<ops::Copy>();
    if (copy != nullptr && copy->to == graph.dtype(inputs[0])) return inputs;
    const PrecisionRule rule = node.op.precision_rule();
    std::vector<size_t> adjustable;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool untouched = i < 32 && (rule.untouched_inputs >> i & 1U) != 0;
      if (inputs[i] && !untouched && is_adjustable(graph.dtype(inputs[i]))) adjustable.push_back(i);
    }
    if (node.op.is_view() || adjustable.empty()) return {};

    const DType declared = source.dtype(node.inputs[adjustable[0]]);
    const DType asked = precision.value_or(declared);
    const bool follows_input = std::any_of(adjustable.begin(), adjustable.end(), [&](size_t i) {
      return graph.dtype(inputs[i]) != source.dtype(node.inputs[i]);
    });
    const DType dtype = compute_type(rule.leads || follows_input || is_half(declared) ? asked : declared);

    for (const size_t i : adjustable) {
      if (graph.dtype(inputs[i]) == dtype) continue;
      Value& cast = casts[{inputs[i].id, dtype}];
      if (!cast)
        cast = graph.constant(inputs[i]) != nullptr ? cast_constant(graph, inputs[i], dtype)
                                                    : build::cast(graph, inputs[i], dtype);
      inputs[i] = cast;
    }
    return graph.add_many(node.op, inputs);
  });
}

}  // namespace convlite::passes
