// Tells the user's streams apart, for memory that is reused in the order of one stream.
#pragma once

#include <cstdint>
#include <thread>

namespace convlite {

struct StreamKey {
  /// Of the stream that `stream` names in the calling thread.
  explicit StreamKey(void* stream) : native(stream) {
    constexpr uintptr_t kPerThreadStream = 2;  // cudaStreamPerThread
    if (reinterpret_cast<uintptr_t>(stream) == kPerThreadStream) thread = std::this_thread::get_id();
  }

  bool operator==(const StreamKey&) const = default;

  void* native;
  std::thread::id thread;  ///< Set for CUDA's handle that names another stream in each thread.
};

}  // namespace convlite
