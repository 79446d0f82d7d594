// The CPU's pass for a detector's last steps.
#pragma once

#include "graph/graph.hpp"

namespace convlite::cpu {

/// Joins the decoding of boxes to their selection, so that only the candidates are decoded.
Graph fuse_box_decoding(const Graph& graph);

}  // namespace convlite::cpu
