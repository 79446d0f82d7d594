// What the passes leave of a graph.
#pragma once

#include "graph/passes/passes.hpp"

namespace convlite::test {

/// For a backend that has every kernel: in order, with spaces between them, and without the views.
inline std::string operators_left(const Graph& graph) {
  const Graph optimised =
      passes::optimise(graph, std::nullopt, [](DType dtype) { return dtype; }, [](const Problem&) { return true; });
  std::string names;
  for (const Node& node : optimised.nodes()) {
    if (!node.op.is_view()) names += text(names.empty() ? "" : " ", node.op.name());
  }
  return names;
}

}  // namespace convlite::test
