// The CUDA backend. This header needs no CUDA toolkit, and a build without one defines the same functions.
#pragma once

#include "graph/backend.hpp"

namespace convlite::cuda {

/// The indices of the GPUs that this build can run on. Empty without a driver.
std::vector<int> usable_devices();

/// Fails with the cause where device `index` cannot be used.
std::shared_ptr<Backend> make_backend(int index);

}  // namespace convlite::cuda
