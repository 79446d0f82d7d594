// The passes that every backend wants. Each is a function from graph to graph.
#pragma once

#include <functional>

#include "graph/graph.hpp"
#include "graph/kernel.hpp"

namespace convlite::passes {

/// A convolution of an empty input still has a bias and an epilogue. This gives it one channel of zeros to sum, so
/// that no later pass or kernel meets an empty one.
Graph fill_empty_sums(Graph graph);

/// Moves per-channel scales and shifts (so batch norm), activations and residual sums into `Conv` and `MatMul`.
Graph fuse_epilogues(const Graph& graph);

/// Turns each product with one constant matrix into a pointwise convolution.
Graph products_to_convolutions(const Graph& graph);

/// Turns each transposed convolution into a plain one with a filter for each output phase, and a depth-to-space.
/// It leaves those that `keeps`, which is optional, is true of.
Graph expand_transposed_convolutions(const Graph& graph, const std::function<bool(const Problem&)>& keeps);

/// The float type that a backend computes in, given the one that is asked for.
using ComputeType = std::function<DType(DType asked)>;

/// Runs convolutions and products in `precision`, or in their own type without one. Other operators follow their
/// inputs, so that coordinates and sizes that never pass through such a layer keep their type.
Graph apply_precision(const Graph& graph, std::optional<DType> precision, const ComputeType& compute_type);

/// Whether a backend has a kernel for an `IntegerConv`, or for a `Pool` or `Resample` of U8. What it refuses runs in
/// floats. It must have kernels for `Quantise` to U8, `Dequantise` from U8, and `Lookup`.
using Accepts = std::function<bool(const Problem& problem)>;

/// All of the above, in order.
Graph optimise(const Graph& graph, std::optional<DType> precision, const ComputeType& compute_type,
               const Accepts& accepts, const Accepts& keeps_transposed = {});

}  // namespace convlite::passes
