#include "formats/onnx/operators/windows.hpp"

namespace convlite::onnx {

WindowSpec::WindowSpec(NodeSpec& node)
    : padding(Padding(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""}) % 4)),
      kernel_shape(node.integers("kernel_shape")),
      strides(node.integers("strides")),
      dilations(node.integers("dilations")),
      pads(node.integers("pads")) {}

WindowAxes WindowSpec::listed(const Shape& kernel) const {
  const size_t rank = kernel.rank();
  require(rank > 0, "the kernel has no axes");
  require(kernel_shape.empty() || Shape(kernel_shape) == kernel, "kernel_shape is ", Shape(kernel_shape),
          ", but the weight's is ", kernel);
  const auto entry = [&](std::string_view name, const Integers& list, size_t length, size_t index, int64_t fallback) {
    require(list.empty() || list.size() == length, name, " has ", list.size(), " entries, not ", length);
    return list.empty() ? fallback : list[index];
  };
  WindowAxes axes;
  for (size_t i = 0; i < rank; ++i) {
    ops::WindowAxis axis{kernel[int(i)], entry("strides", strides, rank, i, 1),
                         entry("dilations", dilations, rank, i, 1)};
    if (padding == Padding::Explicit) {
      axis.pad_begin = entry("pads", pads, 2 * rank, i, 0);
      axis.pad_end = entry("pads", pads, 2 * rank, rank + i, 0);
    }
    axis.validate();
    axes.push_back(axis);
  }
  return axes;
}

WindowAxes WindowSpec::over(Expr x, const Shape& kernel) const {
  WindowAxes axes = listed(kernel);
  const Shape& shape = x.with_rank(kernel.rank() + 2, "input").shape();
  for (int i = 0; pads_to_same() && i < kernel.rank(); ++i) {
    const int64_t last_start = (ceil_div(shape[i + 2], axes[i].stride) - 1) * axes[i].stride;
    share_padding(axes[i], std::max<int64_t>(last_start + axes[i].span() - shape[i + 2], 0));
  }
  return axes;
}

void WindowSpec::share_padding(ops::WindowAxis& axis, int64_t total) const {
  const int64_t half = total >> 1;
  axis.pad_begin = padding == Padding::SameUpper ? half : total - half;
  axis.pad_end = total - axis.pad_begin;
}

Expr window_taps(Expr x, int axis, const ops::WindowAxis& window, int64_t count, double fill) {
  constexpr int64_t kMostTaps = 4096;
  if (window.size > kMostTaps) fail(ErrorCode::Unsupported, "this window is limited to ", kMostTaps, " taps an axis");
  const Expr padded = x.pad(axis, window.pad_begin, window.source(count - 1, window.size - 1) + 1 - x.size(axis), fill);
  std::vector<Expr> taps;
  for (int64_t tap = 0; tap < window.size; ++tap)
    taps.push_back(padded.slice(axis, tap * window.dilation, count, window.stride));
  return stack(taps, axis);
}

}  // namespace convlite::onnx
