#include "cuda/runtime/memory.hpp"

#include <atomic>

#include "cuda/backend.hpp"
#include "cuda/runtime/heap.hpp"

namespace convlite::cuda {
namespace {

class CudaAllocator final : public Allocator {
 public:
  CudaAllocator(int index, bool pinned) : index_(index), pinned_(pinned) {}

  std::shared_ptr<void> allocate(size_t bytes) override {
    const CardScope scope(index_);
    void* memory = nullptr;
    const size_t size = std::max<size_t>(bytes, 1);
    const cudaError_t status =
        pinned_ ? cudaHostAlloc(&memory, size, cudaHostAllocPortable) : cudaMalloc(&memory, size);
    if (status != cudaSuccess) check(status, text("allocate ", bytes, " bytes").c_str());
    return {memory, [index = index_, pinned = pinned_](void* data) {
              release_on(index, [&] { pinned ? cudaFreeHost(data) : cudaFree(data); });
            }};
  }

  int index() const { return index_; }

 private:
  int index_;
  bool pinned_;
};

class PackingAllocator final : public Allocator {
 public:
  explicit PackingAllocator(int index) : plain_(index, false) {}

  std::shared_ptr<void> allocate(size_t bytes) override {
    // The heap maps page by page, which from here on costs more time than the rounding costs memory.
    constexpr size_t kMostHeapBytes = size_t{32} << 20;
    if (std::shared_ptr<void> block = in_shared_page(bytes)) return block;
    std::shared_ptr<void> block = bytes <= kMostHeapBytes ? take_from_heap(plain_.index(), bytes) : nullptr;
    // Some systems have no virtual memory. Where memory has run out, `cudaMalloc` says so.
    return block ? block : plain_.allocate(bytes);
  }

 private:
  /// `cudaMalloc` fits small blocks into shared pages, and a model's outputs open one of those anyway. Blocks go there
  /// until they fill most of it, so that a small model needs no other.
  std::shared_ptr<void> in_shared_page(size_t bytes) {
    constexpr size_t kMostBytes = size_t{1792} << 10;
    static std::atomic<size_t> used = 0;
    if (used + bytes > kMostBytes) return nullptr;
    std::shared_ptr<void> block = plain_.allocate(bytes);
    void* const memory = block.get();
    used += bytes;
    return {memory, [block = std::move(block), bytes](void*) { used -= bytes; }};
  }

  CudaAllocator plain_;
};

}  // namespace

std::shared_ptr<Allocator> make_device_allocator(int index) { return std::make_shared<CudaAllocator>(index, false); }

std::shared_ptr<Allocator> make_pinned_allocator(int index) { return std::make_shared<CudaAllocator>(index, true); }

std::shared_ptr<Allocator> tightly_packed(const std::shared_ptr<Allocator>& source) {
  const auto* own = dynamic_cast<const CudaAllocator*>(source.get());
  return own != nullptr ? std::make_shared<PackingAllocator>(own->index()) : source;
}

}  // namespace convlite::cuda
