// Shares a product between threads, in blocks of rows that stay in cache while panels pass by.
#pragma once

#include "cpu/gemm/panels.hpp"

namespace convlite::cpu {

/// A product's size, as the cost model sees it.
struct Workload {
  int64_t rows;
  int64_t depth;            ///< The multiplies for one row and one column.
  int64_t row_floats;       ///< What a row occupies in cache.
  double row_cycles = 0;    ///< To make a row ready, besides fetching it.
  int64_t least_rows = 48;  ///< In a block: enough for the multiplies to hide the fetching of a panel.
  int speed = 1;            ///< Of the multiplies, against those of the vector units.
};

class Tiling {
 public:
  Tiling(const Machine& machine, const Panels& panels, const Workload& work);

  int64_t block_rows() const { return ceil_div(rows_, blocks_); }
  std::string describe() const { return text(blocks_, " blocks, ", column_parts_, " column parts"); }

  /// Calls `load(rows, seat)` whenever a thread comes to another block, and `compute(loaded, rows, panel, next, seat)`
  /// with its result for each panel. `next` is the panel that the thread will most likely want after that.
  template <class Load, class Compute>
  void run(const Team& team, const Load& load, const Compute& compute) const {
    team.share(column_parts_ * blocks_ * pieces_, [&](Share& share) {
      int64_t loaded_block = -1;
      decltype(load(Range{}, 0)) loaded{};
      for (int64_t task = 0; share.take(task);) {
        const int64_t block = task / pieces_ % blocks_;
        const Range rows = Range::part(rows_, blocks_, block);
        const Range part = Range::part(panels_, column_parts_, task / pieces_ / blocks_);
        const Range piece = Range::part(part.size(), pieces_, task % pieces_);
        for (int64_t panel = part.begin + piece.begin; panel < part.begin + piece.end; ++panel) {
          if (block != loaded_block) loaded = load(rows, share.seat());
          loaded_block = block;
          compute(loaded, rows, panel, panel + 1 < part.end ? panel + 1 : part.begin, share.seat());
        }
      }
    });
  }

 private:
  // Tasks are in the order [column part, block, piece of the part's panels].
  int64_t rows_;
  int64_t panels_;
  int64_t column_parts_ = 1;
  int64_t blocks_ = 1;
  int64_t pieces_ = 1;
};

/// Two vector multiply-adds a cycle.
inline double multiply_cycles(const Routines& simd, double multiplies) { return multiplies / (2 * simd.lanes); }

}  // namespace convlite::cpu
