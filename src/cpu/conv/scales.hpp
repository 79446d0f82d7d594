#pragma once

#include "graph/graph.hpp"

namespace convlite::cpu {

/// Takes the scale of a residual branch's last pointwise layer out of it again, where the weights are far larger than
/// the result. Packed without a scale they are an exact copy, so the model can free the file's.
Graph separate_branch_scales(const Graph& graph);

}  // namespace convlite::cpu
