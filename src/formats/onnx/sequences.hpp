// Sequences, as exporters use them: made by one node, and only read by others in the same graph.
#pragma once

#include "formats/onnx/node.hpp"

namespace convlite::onnx {

/// A sequence is never a value. Each layer that reads one takes its maker's inputs instead, and lists the elements
/// anew.
class Sequences {
 public:
  /// Whether `layer` is an operator on sequences, which then has its lowering, or no outputs if it only makes one.
  bool import(Layer& layer, NodeSpec& node);
  /// Refuses any other use of a sequence. Call it when the graph is complete.
  void refuse_escapes(const Network& network) const;

 private:
  struct Sequence {
    std::vector<Slot> inputs;
    Formula elements;
  };
  std::map<Slot, Sequence> known_;
};

}  // namespace convlite::onnx
