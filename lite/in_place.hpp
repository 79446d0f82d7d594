// Lets a step write its result over an input that nothing needs afterwards, such as a residual.
#pragma once

#include "graph/program.hpp"

namespace convlite {

/// The input whose place a step's one output may take, if the two have one layout.
using Overwritable = std::function<std::optional<int>(const Step& step)>;

/// Joins such pairs of arena buffers into one, which shrinks the arena and what passes through the cache.
void write_in_place(Program& program, const Overwritable& overwritable);

}  // namespace convlite
