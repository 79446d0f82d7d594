#include "graph/passes/patterns.hpp"
#include "graph/pattern.hpp"
#include "graph/rewrite.hpp"
#include "ops/conv.hpp"
#include "ops/views.hpp"

namespace convlite::passes {
namespace {

/// If `x` is one tensor between zeros along its rows or columns, replaces it by that tensor and widens the padding.
bool absorb_border(const Graph& graph, Value& x, ops::Window& window) {
  const Node* node = graph.producer(x);
  const auto* concat = node != nullptr ? node->op.as<ops::Concat>() : nullptr;
  if (concat == nullptr || concat->axis < 2) return false;
  ops::WindowAxis axis = concat->axis == 2 ? window.y : window.x;
  Value inner;
  for (const Value part : node->inputs) {
    if (uniform_value(graph, part) == 0.0) {
      (inner ? axis.pad_end : axis.pad_begin) += graph.shape(part)[concat->axis];
    } else if (!inner && graph.shape(part).count() > 0) {
      inner = part;
    } else {
      return false;
    }
  }
  if (!inner) return false;
  x = inner;
  (concat->axis == 2 ? window.y : window.x) = axis;
  return true;
}

}  // namespace

Graph fuse_padding(const Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node, Values inputs) -> Values {
    const auto* original = node.op.as<ops::Conv>();
    if (original == nullptr || original->kind != ops::Conv::Kind::Plain) return {};
    ops::Conv conv = *original;
    while (absorb_border(rewriter.target, inputs[ops::kInput], conv.window)) {
    }
    return {rewriter.target.add(conv, inputs)};
  });
}

}  // namespace convlite::passes
