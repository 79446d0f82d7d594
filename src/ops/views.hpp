// Operators that rearrange elements. The planner turns them into strides, so they need no kernels.
#pragma once

#include "ops/op.hpp"

namespace convlite::ops {

struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  Shape shape;

  auto attributes() const { return std::tie(shape); }
  Types infer(InputTypes in) const;
  std::optional<View> view(const Layout& x) const;
};

/// Axis i of the result is axis `order[i]` of the input.
struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  Shape order;

  auto attributes() const { return std::tie(order); }
  Types infer(InputTypes in) const;
  std::optional<View> view(const Layout& x) const;
};

/// `count` elements along `axis`, from `start`, `step` apart. The step may be negative.
struct Slice {
  static constexpr std::string_view kName = "Slice";
  int axis = 0;
  int64_t start = 0;
  int64_t count = 0;
  int64_t step = 1;

  auto attributes() const { return std::tie(axis, start, count, step); }
  Types infer(InputTypes in) const;
  std::optional<View> view(const Layout& x) const;
};

/// Broadcasts to `shape`.
struct Expand {
  static constexpr std::string_view kName = "Expand";
  Shape shape;

  auto attributes() const { return std::tie(shape); }
  Types infer(InputTypes in) const;
  std::optional<View> view(const Layout& x) const;
};

/// Its inputs' producers write straight into the result where they can; the planner copies the rest.
struct Concat {
  static constexpr std::string_view kName = "Concat";
  int axis = 0;

  auto attributes() const { return std::tie(axis); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// The strides with which the `input` of a reshape or a transpose lies in its result's memory. None for any other
/// operator, and where that needs a copy.
std::optional<Shape> strides_before(const Op& op, const Shape& input, const Layout& result);

}  // namespace convlite::ops
