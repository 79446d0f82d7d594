// The operators on sequences, which are lists in the graph that is being built.
#pragma once

#include "formats/onnx/node.hpp"

namespace convlite::onnx {

/// None for any other operator.
Lowering import_sequence_operator(std::string_view name, NodeSpec& node);
/// `lower`, for an operator that takes only tensors.
Lowering refusing_sequences(Lowering lower);

}  // namespace convlite::onnx
