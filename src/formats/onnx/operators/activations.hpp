// Activations that an attribute names, as in the recurrent operators and ONNX Runtime's fusions.
#pragma once

#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {

using Activation = std::function<Expr(Expr x)>;

inline Expr softsign(Expr x) { return x / (x.apply(Function::Abs) + 1); }
inline Expr thresholded(Expr x, double alpha) { return select(less(alpha, x), x, 0); }

/// How many of alpha and beta the activation takes.
int parameter_count(std::string_view activation);
/// Missing parameters have the defaults of the operator of that name.
Activation named_activation(std::string_view name, std::span<const double> parameters);

}  // namespace convlite::onnx
