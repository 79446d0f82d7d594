// Batched matrix products.
#pragma once

#include "ops/epilogue.hpp"

namespace convlite::ops {

/// [..., M, K] times [..., K, N], with equal batch axes; the epilogue's channels are the N columns.
/// A product with one constant float matrix becomes a pointwise `Conv`, and so needs no kernel of its own.
struct MatMul {
  static constexpr std::string_view kName = "MatMul";
  static constexpr PrecisionRule kPrecision{true, 1 << kBias | 1 << kScale};
  Epilogue epilogue = {};

  auto attributes() const { return std::tie(epilogue); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
