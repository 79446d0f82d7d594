// The layout pass: chooses each node's kernel and each value's strides.
#pragma once

#include "graph/graph.hpp"
#include "graph/program.hpp"

namespace convlite {

/// How one of the caller's tensors lies in memory.
struct External : Layout {
  int alignment = kVectorAlignment;

  static External of(const Tensor& tensor);
  bool operator==(const External&) const = default;
};

/// A node as a kernel's `accepts` and `format` see it.
Problem problem_of(const Graph& graph, const Node& node);

using KernelChoice = std::function<const Kernel&(const Problem& problem)>;

/// Views become strides. Kernels write straight into concatenations and into the caller's outputs where their formats
/// allow, and an `ops::Copy` step stands wherever a format is not met otherwise.
/// The steps are not yet prepared, constants are still on the host, and the arena is not yet laid out.
Program assign_layouts(const Graph& graph, std::span<const External> inputs, std::span<const External> outputs,
                       const KernelChoice& choose_kernel);

}  // namespace convlite
