// Makes a trial from a seed.
#pragma once

#include "trial.hpp"

namespace convlite::test {

inline constexpr int64_t kAnySize = 1 << 20;

/// The seed alone decides the graph, and picks among `targets`. A lower `largest` keeps most of the graph's structure,
/// and cuts down its sizes.
Trial generate(uint64_t seed, const std::vector<Target>& targets, int64_t largest = kAnySize);

}  // namespace convlite::test
