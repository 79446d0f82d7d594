// Runs users' operators, on any backend.
#pragma once

#include "graph/program.hpp"

namespace convlite {

extern const Kernel kCustomKernel;

/// If so, it must run step by step: the user's function may do anything with the stream.
bool has_custom_step(const Program& program);

}  // namespace convlite
