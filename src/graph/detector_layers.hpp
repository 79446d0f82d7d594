// The two layers of the YOLO family that no common operator matches, composed from primitives. Inputs are [N, C, H, W].
#pragma once

#include "graph/graph.hpp"

namespace convlite::build {

/// YOLOv2's move from space to depth, giving [N, C·stride², H/stride, W/stride]. Its order is not `SpaceToDepth`'s.
Value reorg(Graph& graph, Value x, int64_t stride);

/// `target_scale`·target + `source_scale`·source, over the channels that both have, shaped as `target`. A larger source
/// is subsampled and a smaller one scattered. Elements of `target` that no source element meets pass unscaled.
Value shortcut(Graph& graph, Value target, Value source, double target_scale = 1, double source_scale = 1);

}  // namespace convlite::build
