// Rearranges the outputs of each kind of detector into the one form that `ops::DecodeBoxes` and `ops::SelectBoxes`
// take.
#pragma once

#include "lite/vision/pipeline.hpp"
#include "ops/boxes.hpp"

namespace convlite::vision {

/// K boxes of C classes.
struct Candidates {
  Value numbers = {};               ///< [N, K, 4]
  Value objectness = {};            ///< [N, K], or absent
  Value scores = {};                ///< [N, K, C]
  std::vector<double> priors = {};  ///< K rows of `ops::Prior`
  ops::DecodeBoxes decode = {};
  ops::SelectBoxes select = {};  ///< How the scores are to be read.
  bool is_final = false;         ///< The model does not repeat boxes, so by default none is suppressed.
  bool has_background = false;   ///< The model's class 0 is a background, which `scores` leaves out.

  /// Adds priors for a grid, row by row, with one box for each of the `anchors`' (width, height) pairs in every cell.
  /// A centre is (cell + shift + gain·t)/cells.
  void add_grid(int64_t rows, int64_t columns, std::span<const double> anchors, double shift = 0, double gain = 1);
  /// Takes [N, K, 5 + C]: four numbers, the objectness, then the scores.
  void take_yolo_rows(Graph& graph, Value rows);
};

/// Reads the head that the "head" setting names. `named_classes` is the number of class names, or zero.
Candidates read_head(const HeadInputs& in, const Settings& settings, int64_t named_classes);
Candidates read_darknet_heads(const HeadInputs& in, const Settings& settings);

}  // namespace convlite::vision
