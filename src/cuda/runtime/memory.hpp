// A GPU's memory, and the host memory that it copies at full speed.
#pragma once

#include "core/device.hpp"
#include "cuda/runtime/card.hpp"

namespace convlite::cuda {

std::shared_ptr<Allocator> make_device_allocator(int index);
std::shared_ptr<Allocator> make_pinned_allocator(int index);

/// Releases a resource of card `index`. That cannot fail in a way that anyone could act on: the process may be exiting.
template <class Release>
void release_on(int index, Release release) noexcept {
  try {
    const CardScope scope(index);
    release();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace convlite::cuda
