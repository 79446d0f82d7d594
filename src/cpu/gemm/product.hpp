// One block of rows times one panel, through to the finished outputs.
#pragma once

#include "cpu/gemm/panels.hpp"
#include "ops/epilogue.hpp"

namespace convlite::cpu {

/// Splits an epilogue between the routine that has the sums in registers, which can add and clamp, and passes over the
/// block that it has just written.
class Finish {
 public:
  explicit Finish(const ops::Epilogue& epilogue, bool routine_adds = true);

  Clamp clamp() const { return clamp_; }
  /// What the routine is to add.
  Source addend(Source residual) const { return adds_early_ ? residual : Source{}; }
  /// Does the rest. The residual may be absent.
  void apply(const Routines& simd, Source residual, Sink out, Extent extent) const {
    if (!first_.is_identity()) simd.unary(first_, out, out, extent);
    if (!adds_early_ && residual.data != nullptr) simd.binary(ops::Binary::Kind::Add, out, residual, out, extent);
    if (!last_.is_identity()) simd.unary(last_, out, out, extent);
  }

 private:
  bool adds_early_;
  Clamp clamp_;
  ops::Function first_;
  ops::Function last_;
};

/// Rows of a product's left-hand side: at `offsets` from the address if there are any, and otherwise evenly spaced.
struct LeftRows {
  Source source;
  const int64_t* offsets = nullptr;
  int64_t count = 0;

  LeftRows part(Range rows) const {
    return offsets != nullptr ? LeftRows{source, offsets + rows.begin, rows.size()}
                              : LeftRows{source.from(rows.begin), nullptr, rows.size()};
  }
};

/// Where the elements that meet a panel's rows lie, from the address of a row of the left-hand side.
class Reduction {
 public:
  /// For the elements of a window [Kh, Kw, I] with these strides. No slice is deeper than `deepest`.
  Reduction(Multiply routine, const Shape& window, const Shape& strides, int64_t deepest = 512);

  /// Goes through a deep product a slice at a time, so that the panel stays in cache and the next slice arrives
  /// meanwhile. The first slice gets the bias and addend of `whole`, and the last its clamp and `next_b`.
  void multiply(const Product& whole, int64_t width) const;

  /// The finished outputs for a panel as `Filters::pack` writes it. `out` and `residual` are at the panel's column.
  void compute(const Routines& simd, const LeftRows& left, const Panel& panel, const float* packed, const float* next,
               const Finish& finish, Source residual, Sink out) const;

 private:
  struct Slice {
    std::vector<Run> runs;
    int64_t depth = 0;
  };
  Multiply routine_;
  int64_t channels_;
  std::vector<Slice> slices_;
};

}  // namespace convlite::cpu
