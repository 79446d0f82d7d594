// The operator table. Each file in this folder holds one family's importers, and ends with its rows.
#pragma once

#include <limits>

#include "core/axes.hpp"
#include "formats/onnx/node.hpp"

namespace convlite::onnx {

inline constexpr int kAnyCount = std::numeric_limits<int>::max();

/// A row has an importer, which reads the node's attributes, or else a formula that takes none.
struct Row {
  using Importer = Formula (*)(NodeSpec& node);
  using Plain = Results (*)(const Operands& in);

  std::string_view name;
  int most_inputs;
  std::variant<Importer, Plain> definition;
};
using Rows = std::span<const Row>;

Rows elementwise_rows();
Rows reduction_rows();
Rows generator_rows();
Rows layout_rows();
Rows indexing_rows();
Rows convolution_rows();
Rows pool_rows();
Rows resize_rows();
Rows product_rows();
Rows norm_rows();
Rows einsum_rows();
Rows attention_rows();
Rows recurrent_rows();
Rows detection_rows();
Rows sampling_rows();
Rows quantised_rows();
Rows fourier_rows();
Rows withdrawn_rows();

/// Runs the importer of operator `name` on a node, which may be another operator's.
Formula formula_of(std::string_view name, NodeSpec& node);
/// As `make_lowering`, for a node of any opset. The error does not name the operator.
Lowering import_node(std::string_view name, NodeSpec& node);

/// The value of a Constant node.
Tensor constant_value(NodeSpec& node);

// The formulas' vocabulary.
using build::full;
using build::make;
using Function = ops::Function::Kind;
using Reduction = ops::Reduce::Kind;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Each element's position on one axis, shaped to broadcast against `x`.
inline Expr positions_along(Expr x, int axis) { return build::iota(x.graph(), x.size(axis)).along(axis, x.rank()); }

/// Reverses the first `lengths` elements along `time_axis`. The lengths broadcast against `x`.
Expr reversed_sequences(Expr x, Expr lengths, int time_axis);

inline Expr raised(Expr x, double exponent) {
  if (exponent == 1 || exponent == 2) return exponent == 1 ? x : x * x;
  return exponent == 0.5 ? x.apply(Function::Sqrt) : binary(ops::Binary::Kind::Pow, x, exponent);
}

inline Expr scaled(Expr x, double factor) { return factor == 1 ? x : x * factor; }

}  // namespace convlite::onnx
