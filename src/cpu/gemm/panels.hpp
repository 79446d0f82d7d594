// The right-hand side of a product, cut into panels a few vectors wide and packed in the order in which it is read.
#pragma once

#include "cpu/kernels/blocks.hpp"

namespace convlite::cpu {

/// Adjacent output channels of one group. Packed, it is rows of `width` floats: the bias, then one for each weight.
struct Panel {
  int64_t group;
  int64_t first;  ///< Its first channel, counted over all groups.
  int64_t columns;
  int64_t width;  ///< `columns` in whole vectors.
  int64_t start;  ///< The total width of the panels before it.
};

class Panels {
 public:
  /// Each group's columns make as few panels as can be, whose widths differ by one vector at most.
  Panels(const Routines& simd, int64_t groups, int64_t group_columns, int most_vectors);
  Panels(const Routines& simd, int64_t groups, int64_t group_columns)
      : Panels(simd, groups, group_columns, simd.panel_vectors) {}

  int64_t count() const { return int64_t(panels_.size()); }
  const Panel& operator[](int64_t index) const { return panels_[index]; }
  int64_t total_width() const { return panels_.back().start + panels_.back().width; }
  int64_t widest() const { return panels_.front().width; }

 private:
  std::vector<Panel> panels_;
};

/// Weights [O, I, Kh, Kw] with an optional bias and scale, each of any float type and strides.
struct Filters {
  Filters() = default;
  /// From a convolution's operands. Only constants have their addresses yet.
  explicit Filters(const Problem& problem);
  /// A float32 matrix of `depth` rows, whose address is left to the caller.
  static Filters matrix(int64_t depth, int64_t columns, int64_t pitch, int64_t step);
  void take_bias_and_scale(const Problem& problem);
  /// With the addresses of the operands that are not constant.
  Filters bound(const Call& call) const;

  int64_t depth() const { return shape[1] * shape[2] * shape[3]; }
  /// Writes a panel, with the scale folded in and the weights in the order [Kh, Kw, I].
  void pack(const Routines& simd, const Panel& panel, float* to) const;

  Shape shape;
  Shape strides;
  Block weight;
  Block bias;
  Block scale;
};

/// Filters in a kernel's own form. Constants are packed once for a model, and others in each run.
class PackedFilters {
 public:
  struct Form {
    std::string name;
    int64_t rows;  ///< Of each packed panel.
    /// Optional: makes the form from a panel as `Filters::pack` writes it.
    std::function<void(const Panel& panel, const float* plain, float* to)> transform = {};
    /// Optional: stands in for `Filters::pack`.
    std::function<void(const Filters& filters, const Panel& panel, float* to)> pack = {};
  };

  PackedFilters(const Problem& problem, Workshop& workshop, Panels panels, Form form, size_t& scratch_bytes);

  const Panels& panels() const { return panels_; }
  /// Every panel, for this run.
  const float* all(const Call& call) const;
  const float* panel(const float* all, int64_t index) const { return all + panels_[index].start * form_.rows; }
  /// A panel as `Filters::pack` writes it. If the form is another, it is made again in `room`, of `plain_floats`.
  const float* plain_panel(const Call& call, const float* all, int64_t index, float* room) const;
  int64_t plain_floats() const { return form_.transform ? panels_.widest() * (1 + filters_.depth()) : 0; }

 private:
  void pack(const Filters& filters, float* plain, float* to) const;

  Machine machine_;
  Filters filters_;
  Panels panels_;
  Form form_;
  Tensor constant_;
  Scratch<float> variable_;
  Scratch<float> plain_;
};

}  // namespace convlite::cpu
