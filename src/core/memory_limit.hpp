// The limit on the host memory that the whole process's tensors, files and arenas take.
#pragma once

#include "core/tensor.hpp"

namespace convlite {

/// Counts `bytes` as in use, or fails if that would pass the limit.
void claim_host_memory(size_t bytes);
void release_host_memory(size_t bytes) noexcept;

/// Refuses a tensor whose elements alone would pass the limit. A broadcast one needs no room, but is as slow to read.
void check_fits_host(const TensorType& type);

}  // namespace convlite
