// Runs a program as one CUDA graph.
#pragma once

#include "cuda/runtime/card.hpp"
#include "graph/program.hpp"

namespace convlite::cuda {

/// With `overlap`, the graph's edges are programmatic.
std::unique_ptr<Executor> make_graph_executor(const Program& program, const Card& card, bool overlap);

}  // namespace convlite::cuda
