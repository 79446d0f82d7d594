// The operators that hold graphs. Each becomes an `Inlining`, so loops are unrolled as they are planned.
#pragma once

#include "formats/onnx/node.hpp"

namespace convlite::onnx {

/// A graph within a node. The tensors that it takes from enclosing graphs are its network's last `captured` inputs,
/// and further inputs of the node's layer, from `first_captured` on.
struct Subgraph {
  std::shared_ptr<const Network> network;
  int first_captured = 0;
  int captured = 0;
};
using Subgraphs = std::map<std::string_view, Subgraph>;

/// Gives a network the layer's inputs as they are.
Inlining call(std::shared_ptr<const Network> network);

/// If, Loop or Scan; none for any other operator.
Inlining import_control(std::string_view name, NodeSpec& node, const Subgraphs& graphs);

}  // namespace convlite::onnx
