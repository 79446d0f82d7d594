// The gradients that are not themselves convolutions. Shapes are logical, as in conv.hpp.
#pragma once

#include "ops/op.hpp"
#include "ops/window.hpp"

namespace convlite::ops {

/// The gradient [O, I/G, Kh, Kw] of a plain `Conv`'s weight, from its input and its result's gradient.
struct FilterGradient {
  static constexpr std::string_view kName = "FilterGradient";
  static constexpr PrecisionRule kPrecision{.leads = true};
  enum Input : int { kPictures, kGradient };
  Window window = {};
  int64_t groups = 1;
  float scale = 1;  ///< Of each sum, before it is rounded.

  auto attributes() const { return std::tie(window, groups, scale); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// The gradient [N, I, `height`, `width`] of a local `Conv`'s input, from its weight and its result's gradient.
struct LocalInputGradient {
  static constexpr std::string_view kName = "LocalInputGradient";
  static constexpr PrecisionRule kPrecision{.leads = true};
  enum Input : int { kBanks, kGradient };
  Window window = {};
  int64_t groups = 1;
  int64_t height = 0;
  int64_t width = 0;
  float scale = 1;  ///< Of each sum, before it is rounded.

  auto attributes() const { return std::tie(window, groups, height, width, scale); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
