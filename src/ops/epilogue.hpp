// What convolutions and matrix products do to each sum before they store it.
#pragma once

#include "ops/elementwise.hpp"

namespace convlite::ops {

/// The inputs that `Conv` and `MatMul` share. Bias and scale are optional, with one value an output channel.
/// The residual is optional, with the result's shape and the input's type.
enum ProductInput : int { kInput, kWeight, kBias, kScale, kResidual, kProductInputs };

/// result = after_residual(activation(sum·scale + bias) + residual)
struct Epilogue {
  Function activation = {};
  Function after_residual = {};

  auto attributes() const { return std::tie(activation, after_residual); }
  void validate(InputTypes in, const Shape& result, int channel_axis) const;
  double reference(const Tensors& in, const Shape& at, int channel_axis, double sum) const;
};

}  // namespace convlite::ops
