// Cuts a trial down to what makes it fail.
#pragma once

#include "trial.hpp"

namespace convlite::test {

using Fails = std::function<bool(const Trial& trial)>;

/// Drops outputs, turns computed values into inputs, skips nodes, and makes layouts and settings plain, for as long as
/// any of that leaves a trial that `fails`.
Trial shrink(Trial trial, const Fails& fails);

}  // namespace convlite::test
