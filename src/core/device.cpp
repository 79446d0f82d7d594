#include "core/device.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "core/error.hpp"
#include "core/memory_limit.hpp"

namespace convlite {
namespace {

class HostAllocator final : public Allocator {
 public:
  std::shared_ptr<void> allocate(size_t bytes) override {
    // Weights and arenas are streamed through on every run; huge pages spare them most page faults and TLB misses.
    constexpr size_t kHugePage = size_t{2} << 20;
    const bool huge = bytes >= kHugePage;
    claim_host_memory(bytes);
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? kHugePage : kAllocationAlignment, std::max<size_t>(bytes, 1)) != 0) {
      release_host_memory(bytes);
      fail(ErrorCode::OutOfMemory, "cannot allocate ", bytes, " bytes of host memory");
    }
#ifdef MADV_HUGEPAGE
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return {memory, [bytes](void* block) {
              std::free(block);
              release_host_memory(bytes);
            }};
  }
};

class HostStream final : public Stream {
 public:
  void copy(const void* from, void* to, size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void synchronize() override {}
  void* native() const override { return nullptr; }
  void precede(void* /*other*/) override {}
};

class HostDevice final : public Device {
 public:
  Place place() const override { return {}; }
  std::string name() const override { return "CPU"; }
  std::shared_ptr<Allocator> allocator() const override { return host_allocator(); }
  std::shared_ptr<Allocator> pinned_allocator() const override { return host_allocator(); }
  std::unique_ptr<Stream> open_stream(std::optional<void*> /*native*/) const override {
    return std::make_unique<HostStream>();
  }
};

/// A stateless object that is never destroyed, so that handles still work while the process exits.
template <class T>
std::shared_ptr<T> immortal() {
  static T* const instance = new T;
  return {std::shared_ptr<void>(), instance};
}

}  // namespace

std::shared_ptr<Allocator> host_allocator() { return immortal<HostAllocator>(); }

std::shared_ptr<Device> host_device() { return immortal<HostDevice>(); }

Tensor allocate_tensor(Allocator& allocator, const TensorType& type, Place place) {
  std::shared_ptr<void> memory = allocator.allocate(byte_size(type.dtype, type.shape.count()));
  void* data = memory.get();
  return {Layout::row_major(type), data, std::move(memory), place};
}

}  // namespace convlite
