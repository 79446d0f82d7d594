// Reuses released memory, so that a warm run allocates nothing from the system.
#pragma once

#include <vector>

#include "core/device.hpp"
#include "core/process.hpp"

namespace convlite {

/// Serves one stream: a block may be handed out again while work queued on that stream still uses it.
/// Blocks may outlive the pool.
class BufferPool final : public Allocator {
 public:
  /// Up to `spare_bytes` of blocks are kept even while other sizes are asked for.
  explicit BufferPool(std::shared_ptr<Allocator> source, size_t spare_bytes = 0)
      : source_(std::move(source)), spare_bytes_(spare_bytes) {}
  std::shared_ptr<void> allocate(size_t bytes) override;

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };
  struct Shelf {
    Mutex mutex;
    std::vector<Block> blocks;  // The newest last.
  };

  /// From the source, to which the spare blocks go back if it has nothing else.
  std::shared_ptr<void> allocate_fresh(size_t bytes);

  std::shared_ptr<Allocator> source_;
  size_t spare_bytes_;
  std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
};

}  // namespace convlite
