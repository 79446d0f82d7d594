// Matrix products over sliding windows, which need no buffer of columns.
#pragma once

#include "ops/op.hpp"

namespace convlite::ops {

/// Replaces an axis by two: `count` windows `step` apart, and each window's `size` taps `dilation` apart.
struct Windows {
  static constexpr std::string_view kName = "Windows";
  int axis = 0;
  int64_t count = 1;
  int64_t step = 1;
  int64_t size = 1;
  int64_t dilation = 1;

  auto attributes() const { return std::tie(axis, count, step, size, dilation); }
  Types infer(InputTypes in) const;
  std::optional<View> view(const Layout& x) const;
};

/// A `MatMul` of floats whose indices each span several axes: [batch…, rows…, depth…] times [batch…, depth…, columns…]
/// gives [batch…, rows…, columns…].
struct Contract {
  static constexpr std::string_view kName = "Contract";
  static constexpr PrecisionRule kPrecision{.leads = true};
  /// For each of the rows, the depth and the columns.
  static constexpr int kMostAxes = 3;
  int batch_axes = 0;
  int depth_axes = 1;
  float scale = 1;      ///< Of each sum, before it is rounded.
  bool widens = false;  ///< A 16-bit product's result is float32.

  auto attributes() const { return std::tie(batch_axes, depth_axes, scale, widens); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
