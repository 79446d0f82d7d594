// Which of this build's code a card runs.
#pragma once

#include "cuda/runtime/card.hpp"

namespace convlite::cuda {

/// The compute capability that the card's kernels were compiled for, which may be older than its own.
/// Fails where the build has none that it can run.
int compiled_capability(const Card& card);

}  // namespace convlite::cuda
