#include "cuda/runtime/memory.hpp"

#include <mutex>
#include <utility>

#include "cuda/backend.hpp"
#include "cuda/runtime/driver.hpp"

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

/// The driver's virtual memory.
struct Paging {
  static const Paging& calls() {
    static const Paging found;
    return found;
  }

  decltype(&cuMemGetAllocationGranularity) page_size =
      driver_function<decltype(cuMemGetAllocationGranularity)>("cuMemGetAllocationGranularity");
  decltype(&cuMemAddressReserve) reserve = driver_function<decltype(cuMemAddressReserve)>("cuMemAddressReserve");
  decltype(&cuMemAddressFree) unreserve = driver_function<decltype(cuMemAddressFree)>("cuMemAddressFree");
  decltype(&cuMemCreate) create = driver_function<decltype(cuMemCreate)>("cuMemCreate");
  decltype(&cuMemRelease) release = driver_function<decltype(cuMemRelease)>("cuMemRelease");
  decltype(&cuMemMap) map = driver_function<decltype(cuMemMap)>("cuMemMap");
  decltype(&cuMemUnmap) unmap = driver_function<decltype(cuMemUnmap)>("cuMemUnmap");
  decltype(&cuMemSetAccess) set_access = driver_function<decltype(cuMemSetAccess)>("cuMemSetAccess");
};

/// A range of addresses that is handed out from its start, and gets pages only as far as it is used.
class Slab {
 public:
  /// Of at least `bytes`. A slab that the driver refuses has no room.
  Slab(int index, size_t bytes) : index_(index) {
    constexpr size_t kLeastAddresses = size_t{256} << 20;
    pages_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    pages_.location = {CU_MEM_LOCATION_TYPE_DEVICE, {index}};
    if (Paging::calls().page_size(&page_bytes_, &pages_, CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS) return;
    const size_t size = round_up(std::max(bytes, kLeastAddresses), page_bytes_);
    if (Paging::calls().reserve(&start_, size, 0, 0, 0) == CUDA_SUCCESS) reserved_ = size;
  }
  Slab(const Slab&) = delete;
  Slab& operator=(const Slab&) = delete;

  ~Slab() {
    release_on(index_, [&] {
      if (mapped_ > 0) {
        cudaDeviceSynchronize();  // As `cudaFree` does.
        Paging::calls().unmap(start_, mapped_);
      }
      if (reserved_ > 0) Paging::calls().unreserve(start_, reserved_);
    });
  }

  bool has_room(size_t bytes) const { return bytes <= reserved_ - used_; }

  /// Null if there is no room, or no memory.
  void* take(size_t bytes) {
    if (!has_room(bytes) || (used_ + bytes > mapped_ && !map_up_to(round_up(used_ + bytes, page_bytes_))))
      return nullptr;
    return reinterpret_cast<void*>(start_ + std::exchange(used_, used_ + bytes));  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  bool map_up_to(size_t end) {
    const Paging& paging = Paging::calls();
    const CUdeviceptr address = start_ + mapped_;
    const size_t bytes = end - mapped_;
    CUmemGenericAllocationHandle memory = 0;
    if (paging.create(&memory, bytes, &pages_, 0) != CUDA_SUCCESS) return false;
    const CUresult status = paging.map(address, bytes, 0, memory, 0);
    paging.release(memory);  // It lasts while it is mapped.
    if (status != CUDA_SUCCESS) return false;
    const CUmemAccessDesc access{pages_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (paging.set_access(address, bytes, &access, 1) != CUDA_SUCCESS) {
      paging.unmap(address, bytes);
      return false;
    }
    mapped_ = end;
    return true;
  }

  int index_;
  CUmemAllocationProp pages_{};
  size_t page_bytes_ = 0;
  CUdeviceptr start_ = 0;
  size_t reserved_ = 0;
  size_t mapped_ = 0;
  size_t used_ = 0;
};

class SlabAllocator final : public Allocator {
 public:
  explicit SlabAllocator(int index) : plain_(index, false) {}

  std::shared_ptr<void> allocate(size_t bytes) override {
    // `cudaMalloc` fits small blocks into pages that the whole process shares, which suits a small model better.
    constexpr size_t kMostPlainBytes = size_t{1} << 20;
    const size_t size = round_up(std::max<size_t>(bytes, 1), kAllocationAlignment);
    const std::lock_guard lock(mutex_);
    if (plain_bytes_ + size <= kMostPlainBytes) {
      plain_bytes_ += size;
      return plain_.allocate(bytes);
    }
    const CardScope scope(plain_.index());
    if (!slab_ || !slab_->has_room(size)) slab_ = std::make_shared<Slab>(plain_.index(), size);
    void* const memory = slab_->take(size);
    // Some systems have no virtual memory. Where memory has run out, `cudaMalloc` says so.
    return memory != nullptr ? std::shared_ptr<void>(slab_, memory) : plain_.allocate(bytes);
  }

 private:
  CudaAllocator plain_;
  std::mutex mutex_;
  size_t plain_bytes_ = 0;
  std::shared_ptr<Slab> slab_;
};

}  // namespace

std::shared_ptr<Allocator> make_device_allocator(int index) { return std::make_shared<CudaAllocator>(index, false); }

std::shared_ptr<Allocator> make_pinned_allocator(int index) { return std::make_shared<CudaAllocator>(index, true); }

std::shared_ptr<Allocator> in_slabs(const std::shared_ptr<Allocator>& source) {
  const auto* own = dynamic_cast<const CudaAllocator*>(source.get());
  return own != nullptr ? std::make_shared<SlabAllocator>(own->index()) : source;
}

}  // namespace convlite::cuda
