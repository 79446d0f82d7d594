// Products whose sums differ in length from one matrix of the result to the next.
#pragma once

#include "cuda/runtime/divisor.hpp"
#include "graph/nest.hpp"

namespace convlite::cuda {

/// Extends a `Contract` of one depth axis to a grid of results, each summed over its own box of two outer depth axes.
struct Raggedness {
  struct Box {
    int64_t offsets[2];  ///< Of its corner, in each input.
    Divisor width;
    int depth;  ///< Its area, times the inner axis.
  };

  Nest<1> grid;  ///< In the result.
  Axes depth;    ///< The outer axes at their longest, in each input.
  std::vector<Box> boxes;
};

/// The operands' alignments must hold at every corner.
Launch prepare_ragged_product(const Problem& contraction, const Raggedness& raggedness, Workshop& workshop);

}  // namespace convlite::cuda
