// The passes that make a quantised model run on 8-bit integers.
#pragma once

#include "graph/passes/passes.hpp"

namespace convlite::passes {

/// Leaves each `DequantiseConstant` that only makes weights, with the views after it moved onto its constants.
/// Computes the others.
Graph keep_integer_weights(const Graph& graph);
/// Computes every `DequantiseConstant`.
Graph dequantise_weights(const Graph& graph);

/// Makes an `IntegerConv` of each convolution of quantised operands, and moves residual sums and the quantising of its
/// result into it. Views, concatenations, max pools and nearest resizes move the integers. All of them are U8.
/// It runs after `fuse_epilogues`.
Graph fuse_integers(const Graph& graph, const Accepts& accepts);

/// Makes one `Lookup` of the element-wise operators that lead from one 8-bit tensor to another.
Graph tabulate_functions(const Graph& graph);

}  // namespace convlite::passes
