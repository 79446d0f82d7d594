// Pooling and resampling over the last two axes of [N, C, H, W].
#pragma once

#include "ops/op.hpp"
#include "ops/window.hpp"

namespace convlite::ops {

struct Pool {
  static constexpr std::string_view kName = "Pool";
  enum class Kind : int32_t {
    Max,                 ///< NaN wins; a window wholly outside gives minus infinity
    Average,             ///< over the taps inside the input
    AverageWithPadding,  ///< over the taps inside the input and its padding
  };
  Kind kind = Kind::Max;
  Window window = {};
  bool ceil = false;

  auto attributes() const { return std::tie(kind, window, ceil); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// Every kind of resize, as tables: output row i is the sum over t of `row weights[i, t]` times input row
/// `rows[i, t]`, and columns likewise. Tables are [output size, taps], int32 and float32; positions lie inside the
/// input. With one tap on both axes the weights are ones, and elements are copied.
struct Resample {
  static constexpr std::string_view kName = "Resample";
  enum Input : int { kImage, kRows, kRowWeights, kColumns, kColumnWeights };
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1 << kRowWeights | 1 << kColumnWeights};

  static auto attributes() { return std::tie(); }
  static Types infer(InputTypes in);
  static void reference(const Tensors& in, const Tensors& out);
};

}  // namespace convlite::ops
