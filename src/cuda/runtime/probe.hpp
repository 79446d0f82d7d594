// Which of this build's code a card runs.
#pragma once

#include "cuda/runtime/card.hpp"

namespace convlite::cuda {

inline constexpr int kOldestCapability = 80;
inline constexpr int kHopper = 90;

/// The compute capability that the card's kernels were compiled for, which may be older than its own.
/// Fails where the build has none that it can run.
int compiled_capability(const Card& card);

/// The same, unless CONVLITE_CUDA_BASELINE is set: then any card runs as the oldest does, which is how those kernels
/// are tested.
int usable_capability(const Card& card);

}  // namespace convlite::cuda
