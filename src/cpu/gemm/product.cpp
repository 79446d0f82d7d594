#include "cpu/gemm/product.hpp"

namespace convlite::cpu {

Finish::Finish(const ops::Epilogue& epilogue, bool routine_adds)
    : adds_early_(routine_adds && epilogue.activation.is_identity()),
      first_(adds_early_ ? epilogue.after_residual : epilogue.activation),
      last_(adds_early_ ? ops::Function{} : epilogue.after_residual) {
  if (first_.kind == ops::Function::Kind::Relu) {
    clamp_.low = 0;
    first_ = {};
  } else if (first_.kind == ops::Function::Kind::Clip) {
    clamp_ = {first_.alpha, first_.beta};
    first_ = {};
  }
}

Reduction::Reduction(Multiply routine, const Shape& window, const Shape& strides, int64_t deepest)
    : routine_(routine), channels_(window[2]), slices_(1) {
  const int64_t depth = window.count();
  const int64_t slice_depth = ceil_div(depth, ceil_div(depth, deepest));
  for_each_index(window, [&](const Shape& at) {
    if (slices_.back().depth == slice_depth) slices_.emplace_back();
    std::vector<Run>& runs = slices_.back().runs;
    const int64_t offset = offset_of(at, strides);
    if (runs.empty() || runs.back().end != offset) runs.push_back({offset, offset});
    ++runs.back().end;
    ++slices_.back().depth;
  });
}

void Reduction::multiply(const Product& whole, int64_t width) const {
  Product part = whole;
  for (const Slice& slice : slices_) {
    const bool is_last = &slice == &slices_.back();
    const float* after = part.b + slice.depth * width;
    part.runs = slice.runs;
    part.clamp = is_last ? whole.clamp : Clamp{};
    part.next_b = is_last ? whole.next_b : after;
    routine_(part);
    part.b = after;
    part.bias = nullptr;
    part.addend = part.out;
  }
}

void Reduction::compute(const Routines& simd, const LeftRows& left, const Panel& panel, const float* packed,
                        const float* next, const Finish& finish, Source residual, Sink out) const {
  const Extent extent{left.count, panel.columns};
  multiply({.a = left.source,
            .row_offsets = left.offsets,
            .b = packed + panel.width,
            .bias = packed,
            .addend = finish.addend(residual),
            .out = out,
            .extent = extent,
            .clamp = finish.clamp(),
            .next_b = next,
            .grain = channels_},
           panel.width);
  finish.apply(simd, residual, out, extent);
}

}  // namespace convlite::cpu
