// Activations that an attribute names, as in the recurrent operators and ONNX Runtime's fusions.
#pragma once

#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {

/// How many of alpha and beta the activation takes.
int parameter_count(std::string_view activation);
/// Missing parameters have the defaults of the operator of that name.
ops::Function named_activation(std::string_view name, std::span<const double> parameters);

inline Expr activated(Expr x, const ops::Function& function) {
  return x.apply(function.kind, function.alpha, function.beta);
}

}  // namespace convlite::onnx
