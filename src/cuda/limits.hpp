// How fast a GPU could possibly do a step.
#pragma once

#include "cuda/runtime/card.hpp"
#include "graph/backend.hpp"

namespace convlite::cuda {

Limits limits_of(const Problem& problem, const Card& card);

}  // namespace convlite::cuda
