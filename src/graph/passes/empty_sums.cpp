#include "graph/expr.hpp"
#include "graph/passes/passes.hpp"
#include "graph/rewrite.hpp"
#include "ops/conv.hpp"
#include "ops/integer.hpp"

namespace convlite::passes {
namespace {

bool sums_nothing(const Graph& graph, const Node& node) {
  const bool convolves = node.op.as<ops::Conv>() != nullptr || node.op.as<ops::IntegerConv>() != nullptr;
  return convolves && graph.shape(node.inputs[ops::kInput]).count() == 0 && graph.shape(node.outputs[0]).count() > 0;
}

template <class AnyConv>
Values over_zeros(Graph& graph, AnyConv conv, Values inputs, const Shape& result) {
  const auto zeros = [&](int index, const Shape& shape) {
    inputs[index] = build::full(graph, {graph.dtype(inputs[index]), shape}, 0).value();
  };
  inputs.resize(ops::kProductInputs);
  zeros(ops::kInput, result.with(1, 1));
  zeros(ops::kWeight, {result[1], 1, 1, 1});
  conv.window = {};
  conv.groups = 1;
  return graph.add_many(conv, inputs);
}

}  // namespace

Graph fill_empty_sums(Graph source) {
  if (std::ranges::none_of(source.nodes(), [&](const Node& node) { return sums_nothing(source, node); })) return source;
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    if (!sums_nothing(source, node)) return {};
    const Shape& result = source.shape(node.outputs[0]);
    if (const auto* integer = node.op.as<ops::IntegerConv>())
      return over_zeros(rewriter.target, *integer, inputs, result);
    ops::Conv conv = *node.op.as<ops::Conv>();
    conv.kind = ops::Conv::Kind::Plain;
    return over_zeros(rewriter.target, conv, inputs, result);
  });
}

}  // namespace convlite::passes
