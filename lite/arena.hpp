// Packs a program's temporaries into one block of memory.
#pragma once

#include "graph/program.hpp"

namespace convlite {

/// Sets the arena buffers' positions, the steps' scratch offsets and the arena's size. Buffers whose lifetimes do not
/// meet share memory. Each is followed by readable bytes up to the next multiple of `kAllocationAlignment`.
void lay_out_arena(Program& program);

/// The most bytes of temporaries that are live at one step, below which no arena can be.
int64_t live_bytes(Program program);

}  // namespace convlite
