// Calls of the single kernels, whose arguments agree with each other more often than not.
#pragma once

#include "client.hpp"

namespace convlite::fuzz {

/// Calls one kernel, now and then with tensors from `held`, which is not empty. Returns its result; null if it fails.
Tensor call_kernel(Choices& choose, const std::vector<Tensor>& held);

}  // namespace convlite::fuzz
