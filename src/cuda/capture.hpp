// Work that a caller is capturing into a CUDA graph of its own. As backend.hpp, this needs no CUDA toolkit.
#pragma once

#include <memory>
#include <vector>

namespace convlite::cuda {

using Resources = std::vector<std::shared_ptr<const void>>;

/// For the native `stream` of card `index`.
bool is_capturing(int index, void* stream);

/// Keeps `resources` for as long as the graph that `stream` is capturing, or any instance of it, exists.
void keep_for_capture(int index, void* stream, const Resources& resources);

}  // namespace convlite::cuda
