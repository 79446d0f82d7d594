// Reuses released memory, so that a warm run allocates nothing from the system.
#pragma once

#include <mutex>
#include <vector>

#include "core/device.hpp"

namespace convlite {

/// Serves one stream: a block may be handed out again while work queued on that stream still uses it.
/// Blocks may outlive the pool.
class BufferPool final : public Allocator {
 public:
  explicit BufferPool(std::shared_ptr<Allocator> source) : source_(std::move(source)) {}
  std::shared_ptr<void> allocate(size_t bytes) override;

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };
  struct Shelf {
    std::mutex mutex;
    std::vector<Block> blocks;  // The newest last.
  };

  std::shared_ptr<Allocator> source_;
  std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
};

}  // namespace convlite
