#include "lite/buffer_pool.hpp"

#include <functional>
#include <numeric>

#include "core/error.hpp"

namespace convlite {
namespace {

constexpr size_t kMostBlocks = 64;

}  // namespace

std::shared_ptr<void> BufferPool::allocate_fresh(size_t bytes) {
  try {
    return source_->allocate(bytes);
  } catch (const Error& error) {
    std::vector<Block> spares;
    spares.reserve(kMostBlocks);
    const std::lock_guard lock(shelf_->mutex);
    if (error.code() != ErrorCode::OutOfMemory || shelf_->blocks.empty()) throw;
    spares.swap(shelf_->blocks);
  }
  return source_->allocate(bytes);
}

std::shared_ptr<void> BufferPool::allocate(size_t bytes) {
  Block block;
  Block evicted;  // The user's allocator is never called under the lock.
  {
    const std::lock_guard lock(shelf_->mutex);
    std::vector<Block>& blocks = shelf_->blocks;
    blocks.reserve(kMostBlocks);  // A release cannot report a failure.
    const auto found =
        std::find_if(blocks.rbegin(), blocks.rend(), [&](const Block& each) { return each.bytes == bytes; });
    if (found != blocks.rend()) {
      block = std::move(*found);
      blocks.erase(std::next(found).base());
    } else if (!blocks.empty() && (blocks.size() == kMostBlocks ||
                                   std::transform_reduce(blocks.begin(), blocks.end(), size_t{0}, std::plus{},
                                                         std::mem_fn(&Block::bytes)) >= spare_bytes_)) {
      evicted = std::move(blocks.front());  // Sizes are changing: one out for each one in keeps the total flat.
      blocks.erase(blocks.begin());
    }
  }
  evicted = {};
  if (!block.memory) block = {allocate_fresh(bytes), bytes};
  void* data = block.memory.get();
  return {data, [block = std::move(block), weak = std::weak_ptr(shelf_)](void*) mutable {
            Block released = std::move(block);
            if (const std::shared_ptr<Shelf> shelf = weak.lock()) {
              const std::lock_guard lock(shelf->mutex);
              if (shelf->blocks.size() < kMostBlocks) shelf->blocks.push_back(std::move(released));
            }
          }};
}

}  // namespace convlite
