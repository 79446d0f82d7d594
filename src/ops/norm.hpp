// Normalisation along the last axis. Instance and group norms are this too, after a reshape.
#pragma once

#include "ops/op.hpp"

namespace convlite::ops {

/// (x − mean) / √(mean((x − mean)²) + epsilon) · scale + bias. Scale and bias are optional vectors of any float type,
/// as long as the last axis.
struct LayerNorm {
  static constexpr std::string_view kName = "LayerNorm";
  enum Input : int { kData, kScale, kBias };
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1 << kScale | 1 << kBias};
  float epsilon = 1e-5F;
  bool centred = true;  ///< If not, the mean is taken to be zero, which gives the RMS norm.

  auto attributes() const { return std::tie(epsilon, centred); }
  static Types infer(InputTypes in);
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
