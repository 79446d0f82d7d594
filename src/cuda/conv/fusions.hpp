// The passes that remove links from a GPU's chain of kernels. They run after `passes::optimise`.
#pragma once

#include "graph/graph.hpp"
#include "graph/kernel.hpp"

namespace convlite::cuda {

/// Adds the node if `kernel` takes it; otherwise gives nothing.
Values add_for(const Kernel& kernel, Graph& graph, const Op& op, const Values& inputs);

/// Makes one convolution of those that read one input through one window, and slices its result.
Graph merge_sibling_convolutions(const Graph& graph);

/// Makes a `ProjectedConv` of each convolution whose residual is a bare pointwise convolution. For Hopper only.
Graph fuse_projections(const Graph& graph);

/// Lets a first convolution read float32, and a last one write it, in place of a conversion.
Graph absorb_conversions(const Graph& graph);

/// Makes a `PooledConv` of a first convolution and the max pool after it.
Graph fuse_stem_pools(const Graph& graph);

/// Lets an integer first convolution quantise its input and apply the max pool that follows it.
Graph fuse_integer_stems(const Graph& graph);

}  // namespace convlite::cuda
