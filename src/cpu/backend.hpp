// The CPU backend.
#pragma once

#include "graph/backend.hpp"

namespace convlite::cpu {

struct Threads {
  int limit = 0;                   ///< 0 for all that the process may use.
  std::vector<int> affinity = {};  ///< Empty for no pinning.
};

std::shared_ptr<Backend> make_backend(const Threads& threads);

}  // namespace convlite::cpu
