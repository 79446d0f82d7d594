// The sliding window of convolutions and pools.
#pragma once

#include <cstdint>
#include <tuple>

namespace convlite::ops {

struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;  ///< Negative padding crops.
  int64_t pad_end = 0;

  auto attributes() const { return std::tie(size, stride, dilation, pad_begin, pad_end); }
  bool operator==(const WindowAxis&) const = default;

  int64_t span() const { return (size - 1) * dilation + 1; }
  /// The input position that `tap` of the window at `output` reads. It may lie in the padding.
  int64_t source(int64_t output, int64_t tap) const { return output * stride - pad_begin + tap * dilation; }
  /// Refuses a window that is not positive, or whose numbers exceed 2²⁴.
  void validate() const;
  /// The number of window positions. With `ceil`, a last partial window counts if it starts before the input's end.
  int64_t output_size(int64_t input, bool ceil = false) const;
};

struct Window {
  WindowAxis y;
  WindowAxis x;

  static Window square(int64_t size, int64_t stride = 1, int64_t pad = 0, int64_t dilation = 1) {
    const WindowAxis axis{size, stride, dilation, pad, pad};
    return {axis, axis};
  }
  auto attributes() const { return std::tie(y, x); }
  bool operator==(const Window&) const = default;

  int64_t taps() const { return y.size * x.size; }
  /// Each output pixel reads just the input pixel at its own position.
  bool is_pointwise() const {
    return y == WindowAxis{.dilation = y.dilation} && x == WindowAxis{.dilation = x.dilation};
  }
};

}  // namespace convlite::ops
