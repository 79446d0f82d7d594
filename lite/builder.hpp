// Builds a network layer by layer from a user's calls, which it checks.
#pragma once

#include "formats/onnx/operators.hpp"

namespace convlite {

/// A call that fails leaves the network as it was.
class Builder {
 public:
  /// Sizes may be `kOpenSize`.
  Slot add_input(const std::string& name, const TensorType& type);
  Slot add_constant(const Tensor& tensor);
  /// Adds ONNX's operator `op`, and fills `outputs`. An empty name is replaced by one made from `op`.
  void add_layer(const std::string& op, std::string name, const onnx::Attributes& attributes,
                 std::span<const Slot> inputs, std::span<Slot> outputs);
  void add_output(const std::string& name, Slot slot);

  /// The network so far, with its outputs' types.
  Network network() const;

 private:
  void check_slot(Slot slot) const;

  Network network_;
};

}  // namespace convlite
