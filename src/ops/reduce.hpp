// Operators that combine the elements along one axis. Several axes are reduced by reshaping them into one.
#pragma once

#include "ops/op.hpp"

namespace convlite::ops {

/// Keeps the axis, with size one.
struct Reduce {
  static constexpr std::string_view kName = "Reduce";
  enum class Kind : int32_t { Sum, Mean, Product, Max, Min };
  Kind kind = Kind::Sum;
  int axis = 0;

  auto attributes() const { return std::tie(kind, axis); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// The softmax of x / temperature, or its logarithm.
struct Softmax {
  static constexpr std::string_view kName = "Softmax";
  int axis = 0;
  float temperature = 1;
  bool logarithm = false;

  auto attributes() const { return std::tie(axis, temperature, logarithm); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
