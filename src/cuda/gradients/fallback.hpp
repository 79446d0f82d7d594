// Filter gradients on the general matrix product.
#pragma once

#include "graph/graph.hpp"

namespace convlite::cuda {

/// Rewrites those that Hopper's kernel does not take, which on other cards is all of them.
Graph contract_filter_gradients(const Graph& graph, bool is_hopper);

}  // namespace convlite::cuda
