// The squares of pixels that Winograd's tiles read.
//
// A strided window of many taps is a small one without a stride over *cells*: a stride's square of pixels, taken as
// the channels [row, column, channel] of one. Its last cells are filled up with zeros.
#pragma once

#include "cpu/conv/geometry.hpp"

namespace convlite::cpu {

using Patch = std::array<const float*, Winograd::kMostPoints>;

/// The pixels along each side of a cell, or one without cells, if transforms for `taps` and `stride` fit the window.
std::optional<int64_t> cell_side(const ops::Window& window, int64_t groups, int taps, int stride);

class Patches {
 public:
  /// For tiles of `outputs` along each side, which read `side` pixels or cells.
  Patches(const Routines& simd, const Image& image, const ops::Window& window, int64_t outputs, int64_t side,
          int64_t cell = 1);

  int64_t channels() const { return image_.channels * cell_ * cell_; }
  int64_t staging_floats() const { return cell_ > 1 ? side_ * side_ * channels() : 0; }
  /// The addresses for the tile whose first output is given. Without cells, the picture is read where it lies.
  Patch at(const float* data, Pixel output, float* staging) const;
  Patch of_zeros() const;

 private:
  Patch stage_cells(const float* data, Pixel output, float* staging) const;

  CopyRows copy_;
  Image image_;
  ops::Window window_;
  int64_t outputs_;
  int64_t side_;
  int64_t cell_;
  std::vector<float> zeros_;
};

}  // namespace convlite::cpu
