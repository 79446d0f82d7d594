// The CUDA backend. This header needs no CUDA toolkit, and a build without one defines the same functions.
#pragma once

#include "graph/backend.hpp"

namespace convlite::cuda {

/// The indices of the GPUs that this build can run on. Empty without a driver.
std::vector<int> usable_devices();

/// Fails with the cause where device `index` cannot be used.
std::shared_ptr<Backend> make_backend(int index);

/// As `gpu.open_stream(native)`, for work that owns nothing: closing it does not wait.
std::unique_ptr<Stream> borrow_stream(const Device& gpu, void* native);

/// For weights and arenas, which no other process or card needs to reach. A GPU's own allocator rounds each large block
/// up to 2 MiB, so in its place comes one that lays them end to end. Any other `source` is returned as it is.
std::shared_ptr<Allocator> tightly_packed(const std::shared_ptr<Allocator>& source);

}  // namespace convlite::cuda
