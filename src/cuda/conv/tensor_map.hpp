// TMA's descriptions of channels-last tensors, read 128 swizzled bytes of channels at a time.
#pragma once

#include <cuda.h>

#include "cuda/conv/hopper_schedule.hpp"

namespace convlite::cuda {

/// Channels past the tensor's last, and pixels outside it, read as zeros.
struct TensorMap {
  /// Loads take `rows` of the `grid_height` by `grid_width` positions of `window`, one picture after another.
  TensorMap(const Operand& tensor, const ops::Window& window, int grid_height, int grid_width, int rows);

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
  bool is_matrix_;
};

}  // namespace convlite::cuda
