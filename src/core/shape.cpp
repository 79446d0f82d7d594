#include "core/shape.hpp"

#include <cstdlib>

#include "core/error.hpp"

namespace convlite {

Shape::Shape(std::span<const int64_t> values) {
  for (const int64_t value : values) push_back(value);
}

Shape Shape::filled(int rank, int64_t value) {
  Shape result;
  for (int axis = 0; axis < rank; ++axis) result.push_back(value);
  return result;
}

void Shape::push_back(int64_t value) {
  if (rank_ == kMaxRank) fail(ErrorCode::Unsupported, "a tensor has more than ", kMaxRank, " axes");
  values_[rank_++] = value;
}

Shape Shape::with(int64_t axis, int64_t value) const {
  Shape result = *this;
  result[axis] = value;
  return result;
}

Shape Shape::permuted(const Shape& order) const {
  Shape result;
  for (const int64_t axis : order) result.push_back(values_[axis]);
  return result;
}

int64_t Shape::count() const {
  constexpr int64_t kMostElements = int64_t{1} << 56;
  int64_t product = 1;  // Skips zeros, so that an empty tensor's strides cannot overflow either.
  bool empty = false;
  for (const int64_t size : *this) {
    require(size >= 0, "shape ", *this, " has a negative size");
    empty = empty || size == 0;
    const bool overflows = size != 0 && __builtin_mul_overflow(product, size, &product);
    require(!overflows && product <= kMostElements, "shape ", *this, " has too many elements");
  }
  return empty ? 0 : product;
}

std::string to_string(const Shape& shape) {
  std::string result = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) result += text(axis > 0 ? "," : "", shape[axis]);
  return result + "]";
}

int resolve_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for a tensor of ", rank, " axes");
  return int(axis < 0 ? axis + rank : axis);
}

Shape broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = result[axis + result.rank() - shorter.rank()];
    require(size == shorter[axis] || size == 1 || shorter[axis] == 1, "shapes ", a, " and ", b, " do not broadcast");
    if (size == 1) size = shorter[axis];
  }
  return result;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    __builtin_mul_overflow(stride, std::max<int64_t>(shape[axis], 1), &stride);  // `count` refuses a shape that wraps.
  }
  return strides;
}

bool is_row_major(const Shape& shape, const Shape& strides) {
  const Shape dense = row_major_strides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return shape.count() == 0;
  }
  return true;
}

std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides, const Shape& to) {
  if (shape.count() == 0) return row_major_strides(to);
  Shape result = to;
  int source = shape.rank();
  int64_t run = 1;  // Evenly spaced elements that no new axis has taken yet, `stride` apart.
  int64_t stride = 1;
  for (int axis = to.rank() - 1; axis >= 0; --axis) {
    while (run % to[axis] != 0) {
      if (shape[--source] == 1) continue;
      if (run == 1) stride = strides[source];
      if (strides[source] != stride * run) return std::nullopt;
      run *= shape[source];
    }
    result[axis] = stride;
    stride *= to[axis];
    run /= to[axis];
  }
  return result;
}

void simplify_loop(Shape& shape, std::span<Shape> strides) {
  Shape order;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1) order.push_back(axis);
  }
  const auto key = [&](int64_t axis) { return std::pair(-std::abs(strides[0][axis]), axis); };
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return key(a) < key(b); });

  Shape kept;
  Shape sizes;
  for (const int64_t axis : order) {
    const auto continues = [&](const Shape& each) { return each[kept.back()] == each[axis] * shape[axis]; };
    if (kept.rank() > 0 && std::all_of(strides.begin(), strides.end(), continues)) {
      kept[kept.rank() - 1] = axis;
      sizes[sizes.rank() - 1] *= shape[axis];
    } else {
      kept.push_back(axis);
      sizes.push_back(shape[axis]);
    }
  }
  for (Shape& each : strides) each = kept.rank() > 0 ? each.permuted(kept) : Shape{1};
  shape = kept.rank() > 0 ? sizes : Shape{1};
}

}  // namespace convlite
