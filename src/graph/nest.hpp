// The loops that kernels run over several strided operands.
#pragma once

#include <array>

#include "graph/kernel.hpp"

namespace convlite {

/// A shape with each operand's strides.
template <int kOperands>
struct Nest {
  Shape shape;
  std::array<Shape, kOperands> strides;

  /// In the first operand's memory order, with as few axes as possible.
  Nest simplified() const {
    Nest result = *this;
    simplify_loop(result.shape, result.strides);
    return result;
  }
  Nest with_innermost(int axis) const {
    Nest result = *this;
    const auto rotate = [&](Shape& each) { std::rotate(each.begin() + axis, each.begin() + axis + 1, each.end()); };
    rotate(result.shape);
    for (Shape& each : result.strides) rotate(each);
    return result;
  }
  /// Whether every run of the last axis starts on a multiple of `lanes` elements of an operand, and is dense.
  bool has_vectors(int operand, int lanes) const {
    const Shape& own = strides[operand];
    return own.back() == 1 && std::all_of(own.begin(), own.end() - 1, [&](int64_t each) { return each % lanes == 0; });
  }
};

/// The axes of one index of a product, in the two operands that have it.
using Axes = Nest<2>;

/// The distance between neighbours in an operand; the largest number where there are none.
int64_t spacing(const Axes& axes, int operand);

/// A `MatMul` or a `Contract`, with each index's axes merged and in memory order. Where the epilogue allows, the
/// factors are so ordered that the result is denser along its columns than along its rows.
struct ProductNest {
  enum Role : int { kResult, kLeft, kRight, kAddend, kRoles };

  explicit ProductNest(const Problem& problem);
  /// Exchanges the factors, and so the rows and the columns.
  void transpose();
  int left_input() const { return transposed ? 1 : 0; }
  int right_input() const { return transposed ? 0 : 1; }

  bool transposed = false;
  Axes rows;     ///< In the left factor and the result.
  Axes columns;  ///< In the right factor and the result.
  Axes depth;    ///< In the two factors.
  Nest<kRoles> batches;
};

}  // namespace convlite
