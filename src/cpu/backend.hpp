// The CPU backend.
#pragma once

#include "cpu/threads.hpp"
#include "graph/backend.hpp"

namespace convlite::cpu {

std::shared_ptr<Backend> make_backend(const Threads& threads, std::optional<DType> precision);

}  // namespace convlite::cpu
