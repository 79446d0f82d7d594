// The settings of vision tasks, and models for their heads to read.
#pragma once

#include "client.hpp"

namespace convlite::fuzz {

/// `preset` may be null.
Handle<cvl_settings> any_settings(Choices& choose, const char* preset);
/// Runs a task over a model whose outputs are seeded values, in about the shapes that some preset reads.
void run_stand_in(Choices& choose);

}  // namespace convlite::fuzz
