// What the quantised operators' two files share.
#pragma once

#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {

/// Whether a zero point is absent, or known to be zero.
bool is_zero(Expr zero_point);

Formula conv_integer(NodeSpec& node);
Results mat_mul_integer(const Operands& in);

}  // namespace convlite::onnx
