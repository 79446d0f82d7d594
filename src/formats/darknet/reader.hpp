// Reads Darknet models, as AlexeyAB/darknet runs them at inference.
#pragma once

#include "core/file.hpp"
#include "graph/network.hpp"

namespace convlite::darknet {

/// The input is [N, channels, height, width]. The outputs are the raw inputs of the heads, in file order, or the last
/// layer if there is no head. Constants point into `weights`. Preprocessing and heads are described by the metadata
/// that starts with "convlite.", which the vision tasks read.
Network read(const Bytes& cfg, const Bytes& weights);

}  // namespace convlite::darknet
