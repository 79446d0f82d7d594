// Sorting, for the kernels that need it as one of their steps.
#pragma once

#include "graph/kernel.hpp"
#include "ops/indexing.hpp"

namespace convlite::cuda {

Launch prepare_ranking(const ops::TopK& op, const Operand& input, const Operand& result);

}  // namespace convlite::cuda
