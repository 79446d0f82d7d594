// Device memory in which blocks of any size lie end to end, where `cudaMalloc` rounds each large one up to 2 MiB.
#pragma once

#include <memory>

namespace convlite::cuda {

/// From card `index`'s one heap, which keeps only the pages that a block touches. Null if the driver refuses.
/// Releasing the block waits for the card, as `cudaFree` does.
std::shared_ptr<void> take_from_heap(int index, size_t bytes);

}  // namespace convlite::cuda
