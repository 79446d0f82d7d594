// A GPU's memory and streams.
#pragma once

#include "cuda/runtime/card.hpp"
#include "cuda/runtime/launch.hpp"

namespace convlite::cuda {

/// With `overlap`, a kernel starts while the one before it still runs (programmatic dependent launch).
std::shared_ptr<Device> make_device(const Card& card, bool overlap);

/// As `allow_shared_memory`, for a kernel that needs the L1 cache, which gets what a launch leaves.
void allow_shared_memory_beside_cache(const void* kernel, Place place);

}  // namespace convlite::cuda
