#include "cpu/kernels/lines.hpp"

namespace convlite::cpu {

Lines::Lines(const Problem& problem, int axis, int64_t most_rows, const Team& team)
    : shape_(problem.input(0).shape.with(axis, 1)),
      dtypes_{problem.input(0).dtype, problem.output().dtype},
      strides_{problem.input(0).strides, problem.output().strides},
      steps_{strides_[0][axis], strides_[1][axis]},
      length_(problem.input(0).shape[axis]) {
  simplify_loop(shape_, strides_);
  // Lines that lie side by side in memory are shared out in whole cache lines.
  const int64_t unit = strides_[0].back() == 1 ? 16 : 1;
  block_rows_ = std::min({most_rows, shape_.back(), round_up(ceil_div(shape_.count(), team.size()), unit)});
  grid_ = shape_.with(shape_.rank() - 1, ceil_div(shape_.back(), block_rows_));
}

Shape Lines::locate(int64_t index) const {
  Shape start = index_at(grid_, index);
  start[start.rank() - 1] *= block_rows_;
  return start;
}

}  // namespace convlite::cpu
