// The passes that restate awkward layers as convolutions that the kernels are good at.
#pragma once

#include "graph/graph.hpp"

namespace convlite::cuda {

/// Joins neighbouring small groups into one with block-diagonal filters, so that tensor cores can take them. The zeros
/// spread an infinity or NaN of the input over the joined groups.
Graph join_small_groups(const Graph& graph);

/// Turns a convolution over large, disjoint patches of few channels into a rearrangement and a pointwise one.
Graph flatten_patches(const Graph& graph);

/// Turns a per-channel scale that no convolution absorbed, such as a batch norm before its activation, into a depthwise
/// convolution, whose epilogue then takes the shift and the activation.
Graph scales_to_convolutions(const Graph& graph);

/// Leaves out the rows and columns of a window that only ever meet padding, as with a wide dilation on a small picture.
Graph drop_idle_taps(const Graph& graph);

}  // namespace convlite::cuda
