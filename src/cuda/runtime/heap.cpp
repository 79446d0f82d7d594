#include "cuda/runtime/heap.hpp"

#include <map>
#include <mutex>

#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/memory.hpp"

namespace convlite::cuda {
namespace {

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

/// A range of addresses. All positions count from its start.
class Heap {
 public:
  explicit Heap(int index) : index_(index) {
    pages_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    pages_.location = {CU_MEM_LOCATION_TYPE_DEVICE, {index}};
  }

  static Heap& of(int index) {
    static std::mutex mutex;
    static auto& heaps = *new std::map<int, Heap>;
    const std::lock_guard lock(mutex);
    return heaps.try_emplace(index, index).first->second;
  }

  std::shared_ptr<void> take(size_t bytes) {
    const CardScope scope(index_);
    const std::optional<Blocks::iterator> block = add(round_up(std::max<size_t>(bytes, 1), kAllocationAlignment));
    if (!block) return nullptr;
    void* const memory = reinterpret_cast<void*>(start_ + (*block)->first);
    return {memory, [this, block](void*) { release_on(index_, [&] { remove(*block); }); }};
  }

 private:
  using Blocks = std::map<size_t, size_t>;  // From each one's beginning to its end.
  struct Range {
    size_t begin;
    size_t end;
  };

  static constexpr size_t kAddresses = size_t{64} << 30;

  bool reserve() {
    const Paging& paging = Paging::calls();
    return start_ != 0 || (paging.page_size(&page_bytes_, &pages_, CU_MEM_ALLOC_GRANULARITY_MINIMUM) == CUDA_SUCCESS &&
                           paging.reserve(&start_, kAddresses, 0, 0, 0) == CUDA_SUCCESS);
  }

  std::optional<Blocks::iterator> add(size_t bytes) {
    const std::lock_guard lock(mutex_);
    size_t begin = search_from_;
    for (auto next = blocks_.lower_bound(begin); next != blocks_.end() && next->first < begin + bytes; ++next)
      begin = next->second;
    if (begin + bytes > kAddresses || !reserve()) return std::nullopt;
    const auto block = blocks_.emplace(begin, begin + bytes).first;
    if (!map(own_pages(block))) {
      blocks_.erase(block);
      return std::nullopt;
    }
    search_from_ = block->second;
    return block;
  }

  void remove(Blocks::iterator block) {
    cudaDeviceSynchronize();
    const std::lock_guard lock(mutex_);
    unmap(own_pages(block));
    blocks_.erase(block);
    search_from_ = 0;
  }

  /// Those that no other block touches.
  Range own_pages(Blocks::iterator block) const {
    const auto page_of = [&](size_t position) { return position / page_bytes_ * page_bytes_; };
    Range pages{page_of(block->first), round_up(block->second, page_bytes_)};
    if (block != blocks_.begin()) pages.begin = std::max(pages.begin, round_up(std::prev(block)->second, page_bytes_));
    if (std::next(block) != blocks_.end()) pages.end = std::min(pages.end, page_of(std::next(block)->first));
    return pages;
  }

  /// Each page has memory of its own, so that it can go on its own.
  bool map_page(size_t position) const {
    const Paging& paging = Paging::calls();
    CUmemGenericAllocationHandle memory = 0;
    if (paging.create(&memory, page_bytes_, &pages_, 0) != CUDA_SUCCESS) return false;
    const CUresult status = paging.map(start_ + position, page_bytes_, 0, memory, 0);
    paging.release(memory);  // It lasts while it is mapped.
    return status == CUDA_SUCCESS;
  }

  /// All of them or none.
  bool map(const Range& pages) const {
    if (pages.begin >= pages.end) return true;
    size_t end = pages.begin;
    while (end < pages.end && map_page(end)) end += page_bytes_;
    const CUmemAccessDesc access{pages_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (end == pages.end &&
        Paging::calls().set_access(start_ + pages.begin, end - pages.begin, &access, 1) == CUDA_SUCCESS)
      return true;
    unmap({pages.begin, end});
    return false;
  }

  void unmap(const Range& pages) const {
    if (pages.begin < pages.end) Paging::calls().unmap(start_ + pages.begin, pages.end - pages.begin);
  }

  int index_;
  CUmemAllocationProp pages_{};
  size_t page_bytes_ = 0;
  CUdeviceptr start_ = 0;
  std::mutex mutex_;
  Blocks blocks_;
  size_t search_from_ = 0;  // Past the latest block, so that a model's many weights each take one step.
};

}  // namespace

std::shared_ptr<void> take_from_heap(int index, size_t bytes) { return Heap::of(index).take(bytes); }

}  // namespace convlite::cuda
