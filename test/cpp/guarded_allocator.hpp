// Memory that shows a kernel's stray writes and its reads of what nothing wrote.
#pragma once

#include <atomic>

#include "core/device.hpp"

namespace convlite::test {

/// Fills each block with NaN's bits and fences it with more, which are checked when it is released.
class GuardedAllocator final : public Allocator, public std::enable_shared_from_this<GuardedAllocator> {
 public:
  explicit GuardedAllocator(const Device& device) : source_(device.allocator()), stream_(device.open_stream({})) {}
  std::shared_ptr<void> allocate(size_t bytes) override;
  int broken_guards() const { return broken_guards_; }

 private:
  std::shared_ptr<Allocator> source_;
  std::unique_ptr<Stream> stream_;
  std::atomic<int> broken_guards_ = 0;
};

}  // namespace convlite::test
