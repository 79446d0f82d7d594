// YOLOv2's reorg layer, composed from primitives for the Darknet reader and the kernel library.
#pragma once

#include "graph/graph.hpp"

namespace convlite::build {

/// From [N, C, H, W] to [N, C·stride², H/stride, W/stride]. Its order is not `SpaceToDepth`'s.
Value reorg(Graph& graph, Value x, int64_t stride);

}  // namespace convlite::build
