// The window attributes that convolutions and pools share, in any number of dimensions.
#pragma once

#include "formats/onnx/operators/table.hpp"
#include "ops/window.hpp"

namespace convlite::onnx {

using WindowAxes = std::vector<ops::WindowAxis>;

struct WindowSpec {
  enum class Padding : uint8_t { Explicit, Valid, SameUpper, SameLower };

  explicit WindowSpec(NodeSpec& node);
  /// One axis for each of `kernel`, with the listed pads.
  WindowAxes listed(const Shape& kernel) const;
  /// The same over `x`, which is [N, C, …], with automatic padding worked out.
  WindowAxes over(Expr x, const Shape& kernel) const;
  bool pads_to_same() const { return padding == Padding::SameUpper || padding == Padding::SameLower; }
  /// Shares `total` between the ends of `axis`. The odd one goes at the end only for `SameUpper`.
  void share_padding(ops::WindowAxis& axis, int64_t total) const;

  Padding padding;
  Integers kernel_shape;
  Integers strides;
  Integers dilations;
  Integers pads;
};

/// What each tap of `window` reads along `axis`, for `count` window positions. The taps are a new axis before it.
Expr window_taps(Expr x, int axis, const ops::WindowAxis& window, int64_t count, double fill);

/// A convolution in one to three dimensions, of an input, a weight and an optional bias.
using Convolution = std::function<Expr(Expr x, Expr weight, Expr bias)>;
Convolution import_convolution(NodeSpec& node);

}  // namespace convlite::onnx
