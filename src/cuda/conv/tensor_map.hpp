// TMA's descriptions of channels-last tensors, read a swizzled row of channels at a time.
#pragma once

#include <cuda.h>

#include <array>

#include "cuda/conv/hopper_schedule.hpp"

namespace convlite::cuda {

/// Any strided tensor, read in boxes whose first axis is 32, 64 or 128 swizzled bytes. What lies outside it reads as
/// zeros.
struct BoxMap {
  struct Axis {
    int64_t size;
    int64_t stride;  ///< In elements. It is one on the first axis, and whole vectors on the others.
    int box;
  };
  /// Needs a current context.
  CUtensorMap at(const void* address) const;

  int element_bytes;
  std::array<Axis, 5> axes;  ///< In the order of shared memory, innermost first. They end at one of no size.
};

/// Channels past the tensor's last, and pixels outside it, read as zeros.
struct TensorMap {
  /// Loads take `rows` of the `grid_height` by `grid_width` positions of `window`, one picture after another.
  TensorMap(const Operand& tensor, const ops::Window& window, int grid_height, int grid_width, int rows,
            int row_bytes = kRowBytes);

  /// Whether those are just consecutive pixels, for which a plain matrix is described.
  bool is_matrix() const { return is_matrix_; }
  /// Needs a current context.
  CUtensorMap at(const void* address) const;

 private:
  Shape shape_;
  int element_bytes_;
  uint64_t pitch_bytes_;
  ops::Window window_;
  Corners y_;
  Corners x_;
  int rows_;
  int row_bytes_;
  bool is_matrix_;
};

}  // namespace convlite::cuda
