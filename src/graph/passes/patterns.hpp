// Passes that put back together what exporters take apart. They run before `fuse_epilogues`, and give it more to fuse.
#pragma once

#include "graph/graph.hpp"

namespace convlite::passes {

/// Makes one operator of each written-out SiLU, Mish, hard sigmoid, hard swish, GELU, layer norm and RMS norm.
/// Moves numbers that scale a product's operands, as in attention, after the product.
Graph fuse_formulas(const Graph& graph);

/// Moves activations and arithmetic ahead of the transposes and reshapes that part them from a product or a norm.
Graph lift_over_views(const Graph& graph);

/// Moves transposes later, past splits of axes, norms and products with constants, where they often cancel. It runs
/// after `fuse_epilogues`.
Graph sink_transposes(const Graph& graph);

/// Builds a concatenation on an earlier one of its leading parts, as in a dense block, so that each part is written
/// once.
Graph nest_concatenations(const Graph& graph);

/// Moves a border of zeros into the padding of the convolution that reads it.
Graph fuse_padding(const Graph& graph);

}  // namespace convlite::passes
