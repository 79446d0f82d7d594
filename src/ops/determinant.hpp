// Determinants of small matrices, such as rotations and homographies.
#pragma once

#include "ops/op.hpp"

namespace convlite::ops {

/// From floats of [..., M, M] to [...], by elimination with partial pivoting in float64.
struct Determinant {
  static constexpr std::string_view kName = "Determinant";
  /// One thread works through a whole matrix, in time cubic in its side.
  static constexpr int64_t kLargestSide = 64;

  static auto attributes() { return std::tie(); }
  static Types infer(InputTypes in);
  static void reference(const Tensors& in, const Tensors& out);
};

}  // namespace convlite::ops
