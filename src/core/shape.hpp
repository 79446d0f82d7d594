// Shapes, strides and the arithmetic on them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>

namespace convlite {

inline constexpr int kMaxRank = 8;

template <class T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// One integer for each axis: sizes, strides (in elements), an index or a permutation. Never allocates.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> values) : Shape(std::span(values.begin(), values.size())) {}
  explicit Shape(std::span<const int64_t> values);
  static Shape filled(int rank, int64_t value);

  int rank() const { return rank_; }
  int64_t& operator[](int64_t axis) { return values_[axis]; }
  int64_t operator[](int64_t axis) const { return values_[axis]; }
  int64_t back() const { return values_[rank_ - 1]; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return begin() + rank_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + rank_; }

  /// Fails past `kMaxRank`.
  void push_back(int64_t value);
  /// A copy with one axis changed.
  Shape with(int64_t axis, int64_t value) const;
  /// The axes from `first` up to `last`.
  Shape sub(int first, int last) const { return Shape(std::span(begin() + first, begin() + last)); }
  /// Axis i of the result is axis `order[i]` of this.
  Shape permuted(const Shape& order) const;
  /// The number of elements. Fails on a negative size, and where the count in bits would not fit 63 bits.
  int64_t count() const;

  bool operator==(const Shape& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

 private:
  std::array<int64_t, kMaxRank> values_{};
  int rank_ = 0;
};

/// As "[1,3,224,224]".
std::string to_string(const Shape& shape);

/// Resolves a negative axis, and refuses one out of range.
int resolve_axis(int64_t axis, int rank);
/// The common shape under NumPy's broadcasting rule.
Shape broadcast(const Shape& a, const Shape& b);

Shape row_major_strides(const Shape& shape);
bool is_row_major(const Shape& shape, const Shape& strides);
/// Strides that give the same elements, in row-major order, the shape `to`; none if that needs a copy.
std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides, const Shape& to);

inline int64_t offset_of(const Shape& index, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.rank(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// Calls `visit(index)` for each element, in row-major order.
template <class Visit>
void for_each_index(const Shape& shape, Visit visit) {
  Shape index = Shape::filled(shape.rank(), 0);
  for (int64_t left = shape.count(); left > 0; --left) {
    visit(static_cast<const Shape&>(index));
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
}

/// Shortens a loop over operands of one shape: orders the axes by the first operand's falling strides, drops those
/// of size one, and merges those that are contiguous in every operand. Leaves at least one axis.
void simplify_loop(Shape& shape, std::span<Shape> strides);

}  // namespace convlite
