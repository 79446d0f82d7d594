// The frame of every pass: it copies a graph node by node, and a rule replaces the nodes that it knows better.
#pragma once

#include <functional>

#include "graph/graph.hpp"

namespace convlite {

class Rewriter {
 public:
  /// Given a source node and its inputs in the target, returns its outputs in the target, or none to keep it as it is.
  /// To fuse, a rule adds one node for this and its producer; what is then unused is dropped.
  using Rule = std::function<Values(Rewriter& rewriter, const Node& node, const Values& inputs)>;

  /// A rule may change types; the graph's outputs are converted back.
  static Graph apply(const Graph& source, const Rule& rule);

  /// A source value in the target. It must be a constant, an input, or the output of a node already visited.
  Value mapped(Value value);
  /// The target's node that makes the source's `value`, if that is a `T` and `value` has no other use.
  template <Operator T>
  const Node* sole_producer(Value value) {
    const Node* node =
        value && source.use_count(value) == 1 && !shared_[value.id] ? target.producer(mapped(value)) : nullptr;
    return node != nullptr && node->op.as<T>() != nullptr ? node : nullptr;
  }

  const Graph& source;
  Graph target;

 private:
  explicit Rewriter(const Graph& graph);

  Values mapping_;
  std::vector<bool> shared_;  // A rule mapped the value to one that already stood for another.
};

}  // namespace convlite
