// Lists of axes and of sizes, and what strides say about an axis.
#pragma once

#include "core/tensor.hpp"

namespace convlite {

/// The axes from `first` up to `last`.
Shape axes_from(int first, int last);
/// The permutation that undoes `order`.
Shape inverse_order(const Shape& order);

/// `shape` with the axes from `first` up to `last` replaced by `sizes`.
Shape spliced(const Shape& shape, int first, int last, const Shape& sizes);
inline Shape joined(const Shape& first, const Shape& second) { return spliced(second, 0, 0, first); }

/// Refuses an axis that an input of this shape lacks, and a negative one.
void require_axis(const Shape& input, int axis);

/// Whether every position along `axis` is the same memory.
inline bool repeats_along(const Layout& layout, int axis) {
  return layout.shape[axis] == 1 || layout.strides[axis] == 0;
}
/// Whether two layouts of one shape put each element at the same offset.
bool lie_alike(const Layout& a, const Layout& b);

}  // namespace convlite
