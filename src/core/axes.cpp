#include "core/axes.hpp"

#include "core/error.hpp"

namespace convlite {

Shape axes_from(int first, int last) {
  Shape axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

Shape inverse_order(const Shape& order) {
  Shape inverse = order;
  for (int axis = 0; axis < order.rank(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Shape spliced(const Shape& shape, int first, int last, const Shape& sizes) {
  Shape result = shape.sub(0, first);
  for (const int64_t size : sizes) result.push_back(size);
  for (const int64_t size : shape.sub(last, shape.rank())) result.push_back(size);
  return result;
}

void require_axis(const Shape& input, int axis) {
  require(axis >= 0 && axis < input.rank(), "input ", input, " has no axis ", axis);
}

bool lie_alike(const Layout& a, const Layout& b) {
  for (int axis = 0; axis < a.shape.rank(); ++axis) {
    if (a.shape[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

}  // namespace convlite
