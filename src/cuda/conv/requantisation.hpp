// How an integer convolution's sums become its results, in the terms that the kernels use.
#pragma once

#include "cuda/conv/shape.hpp"

namespace convlite::cuda {

/// A `Quantisation` whose bytes are counted as unsigned.
struct ByteGrid {
  ByteGrid() = default;
  explicit ByteGrid(const ops::Quantisation& grid)
      : scale(grid.scale),
        inverse(1 / grid.scale),
        zero(float(grid.zero_point - grid.lowest())),
        flip(grid.dtype == DType::I8 ? 0x80808080U : 0) {}

  constexpr bool exists() const { return scale != 0; }

  float scale = 0;
  float inverse = 1;
  float zero = 0;
  uint32_t flip = 0;  ///< What turns a word of its bytes into unsigned ones, and back.
};

/// The steps from sum·scale + bias on.
struct Requantisation {
  Requantisation() = default;
  /// With `may_fold`, the kernel takes its scales and biases from `Coefficients`.
  Requantisation(const ops::IntegerConv& conv, bool may_fold);

  ops::Function functions[2];
  ByteGrid before_residual;
  ByteGrid residual;
  ByteGrid result;
  /// Saturation does all that the functions do, and all values count in steps: of `before_residual` until that is
  /// applied, and otherwise of the result.
  bool is_linear = false;
  /// The biases, or else `offset_before_residual`, hold the result's zero point. An odd one would turn ties the wrong
  /// way.
  bool has_zero_in_bias = false;
  float offset_before_residual = 0;
};

/// Sorts an axis's outputs by the taps that they lose to the padding: each one near an edge is a class of its own.
struct BorderClasses {
  constexpr int of(int output) const {
    return (output < first_inner ? output : first_inner) + (output > last_inner ? output - last_inner : 0);
  }

  int first_inner = 0;
  int last_inner = 0;
  int count = 1;
};

/// Each filter's constants in device memory, which the plan keeps.
///
/// The matrix instructions multiply the bytes as they are, so the biases take out the input's zero point.
struct Coefficients {
  Coefficients() = default;
  /// `pads_with_zeros` says that the kernel reads zero bytes outside the input, and not the zero point.
  Coefficients(const Problem& problem, const Requantisation& requantisation, bool pads_with_zeros, Workshop& workshop);

  /// For every eight filters their scales and then their biases, and zeros for a tile beyond the last.
  const float* lines = nullptr;
  /// [row class][column class][`padded_filters`]: what the padding should have added to a sum. Null if that is nothing.
  const int* borders = nullptr;
  BorderClasses rows;
  BorderClasses columns;
  int padded_filters = 0;
};

}  // namespace convlite::cuda
