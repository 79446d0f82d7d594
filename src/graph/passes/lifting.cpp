#include <map>

#include "core/axes.hpp"
#include "graph/build.hpp"
#include "graph/passes/patterns.hpp"
#include "graph/rewrite.hpp"
#include "ops/conv.hpp"
#include "ops/matmul.hpp"
#include "ops/norm.hpp"
#include "ops/views.hpp"

namespace convlite::passes {
namespace {

constexpr size_t kMostViews = 4;

/// A result that can take an epilogue, in the target graph, and the source's views that follow it.
struct Chain {
  Value result;
  std::vector<const Node*> views;
};

bool is_fusable(const Op& op) {
  const auto* unary = op.as<ops::Unary>();
  const auto* binary = op.as<ops::Binary>();
  return (unary != nullptr && unary->function.is_activation()) ||
         (binary != nullptr && binary->kind <= ops::Binary::Kind::Div);
}

/// `operand` as it would be before the chain's views. Absent if that would write out a broadcast.
Value undo_views(Rewriter& rewriter, const Chain& chain, Value operand) {
  Graph& graph = rewriter.target;
  const Node* producer = graph.producer(operand);
  if (producer != nullptr && producer->op.as<ops::Expand>() != nullptr) return {};
  for (auto view = chain.views.rbegin(); view != chain.views.rend(); ++view) {
    if (const auto* transpose = (*view)->op.as<ops::Transpose>()) {
      operand = build::transpose(graph, operand, inverse_order(transpose->order));
      continue;
    }
    const Shape& shape = rewriter.source.shape((*view)->inputs[0]);
    const Tensor* constant = graph.constant(operand);
    if (constant != nullptr && !reshaped_strides(constant->shape, constant->strides, shape)) return {};
    operand = build::reshape(graph, operand, shape);
  }
  return operand;
}

/// Applies `node` at the start of the chain that is its input number `side`, which then starts there.
Value lift(Rewriter& rewriter, const Node& node, Values inputs, size_t side, Chain& chain) {
  inputs[side] = chain.result;
  if (inputs.size() == 2) inputs[1 - side] = undo_views(rewriter, chain, inputs[1 - side]);
  if (std::ranges::count(inputs, Value{}) > 0) return {};
  Value result = chain.result = rewriter.target.add(node.op, inputs);
  for (const Node* view : chain.views) result = rewriter.target.add(view->op, {result});
  return result;
}

}  // namespace

Graph lift_over_views(const Graph& source) {
  std::map<int, Chain> chains;  // By the source's value, which has one use.
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const Op& op = node.op;
    const auto record = [&](const Chain& chain) {
      if (source.use_count(node.outputs[0]) == 1) chains[node.outputs[0].id] = chain;
    };
    if (op.as<ops::Conv>() != nullptr || op.as<ops::MatMul>() != nullptr || op.as<ops::LayerNorm>() != nullptr) {
      const Value result = rewriter.target.add(op, inputs);
      record({result, {}});
      return {result};
    }
    const bool is_view = op.as<ops::Transpose>() != nullptr || op.as<ops::Reshape>() != nullptr;
    for (size_t side = 0; (is_view || is_fusable(op)) && side < inputs.size(); ++side) {
      const auto found = chains.find(node.inputs[side].id);
      if (found == chains.end()) continue;
      Chain chain = found->second;
      if (is_view) {
        chain.views.push_back(&node);
        if (chain.views.size() <= kMostViews) record(chain);
      } else if (const Value result = lift(rewriter, node, inputs, side, chain)) {
        record(chain);
        return {result};
      }
    }
    return {};
  });
}

}  // namespace convlite::passes
