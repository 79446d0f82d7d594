// What the passes leave of a graph.
#pragma once

#include "graph/graph.hpp"

namespace convlite::test {

/// In order, with spaces between them, and without the views.
inline std::string operator_names(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes()) {
    if (!node.op.is_view()) names += text(names.empty() ? "" : " ", node.op.name());
  }
  return names;
}

}  // namespace convlite::test
