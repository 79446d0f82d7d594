#include "injection.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <thread>

namespace convlite::faults {
namespace {

// Any stronger order would hide the library's races from ThreadSanitizer.
constexpr auto kRelaxed = std::memory_order_relaxed;

std::atomic<bool> is_armed;
Fault armed;
std::atomic<int64_t> requests;
std::atomic<int64_t> host_blocks;
std::atomic<int64_t> device_objects;

/// `free` also gets what CUDA's runtime took from `malloc`, so the library's own blocks are listed.
std::array<std::atomic<void*>, 1 << 14> aligned_blocks;

bool replace_listed(void* block, void* before, void* after) {
  const size_t home = reinterpret_cast<uintptr_t>(block) / CVL_ALIGNMENT;
  for (size_t step = 0; step < aligned_blocks.size(); ++step) {
    std::atomic<void*>& slot = aligned_blocks[(home + step) % aligned_blocks.size()];
    void* expected = before;
    if (slot.load(kRelaxed) == before && slot.compare_exchange_strong(expected, after, kRelaxed)) return true;
  }
  return false;
}

}  // namespace

void arm(const Fault& fault) {
  armed = fault;
  requests = 0;
  is_armed = true;
  cvl_set_interrupt([](void*) { return int32_t(fails(Request::Poll)); }, nullptr);
}

int64_t disarm() {
  is_armed = false;
  return requests;
}

bool fails(Request request) {
  if (!is_armed.load(std::memory_order_acquire) || request != armed.request) return false;
  const int64_t index = requests++;
  return index == armed.index || (index > armed.index && armed.persists);
}

void expect_struck(cvl_status status, const char* message) {
  const bool has_struck = is_armed && disarm() > armed.index;
  if (!has_struck || status != (armed.request == Request::Poll ? CVL_INTERRUPTED : CVL_OUT_OF_MEMORY))
    throw std::logic_error("an unexpected status " + std::to_string(status) + ": " + message);
}

Holdings holdings() { return {host_blocks, device_objects}; }

Holdings holdings_at_rest() {
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return holdings();
}

Holdings holdings_settled_on(const Holdings& expected) {
  for (int tries = 0; tries < 2000 && holdings().host_blocks > expected.host_blocks; ++tries)
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  return holdings();
}

void count_device_objects(int change) { device_objects.fetch_add(change, kRelaxed); }

MemoryInUse memory_in_use() {
  MemoryInUse pages;
  std::ifstream("/proc/self/statm") >> pages.mapped >> pages.resident;
  return {pages.mapped * getpagesize(), pages.resident * getpagesize()};
}

int64_t device_bytes_used() {
  using Query = int(size_t* free, size_t* total);
  static auto* const query = reinterpret_cast<Query*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemGetInfo_v2"));
  size_t free = 0;
  size_t total = 0;
  if (query(&free, &total) != 0) throw std::runtime_error("cannot read the GPU's free memory");
  return int64_t(total - free);
}

}  // namespace convlite::faults

using namespace convlite::faults;

extern "C" {

decltype(posix_memalign) __real_posix_memalign;
decltype(free) __real_free;

int __wrap_posix_memalign(void** block, size_t alignment, size_t bytes) {
  const int status = fails(Request::Host) ? ENOMEM : __real_posix_memalign(block, alignment, bytes);
  if (status == 0 && replace_listed(*block, nullptr, *block)) host_blocks.fetch_add(1, kRelaxed);
  return status;
}

void __wrap_free(void* block) {
  const bool may_be_listed = block != nullptr && reinterpret_cast<uintptr_t>(block) % CVL_ALIGNMENT == 0;
  if (may_be_listed && replace_listed(block, block, nullptr)) host_blocks.fetch_sub(1, kRelaxed);
  __real_free(block);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*), void* argument) noexcept {
  static auto* const real = reinterpret_cast<decltype(pthread_create)*>(dlsym(RTLD_NEXT, "pthread_create"));
  return fails(Request::Host) ? EAGAIN : real(thread, attributes, body, argument);
}
}

void* operator new(size_t bytes, std::align_val_t alignment) {
  void* block = nullptr;
  if (fails(Request::Host) || __real_posix_memalign(&block, size_t(alignment), bytes) != 0) throw std::bad_alloc();
  host_blocks.fetch_add(1, kRelaxed);
  return block;
}

void* operator new(size_t bytes) { return operator new(bytes, std::align_val_t{alignof(max_align_t)}); }

void operator delete(void* block) noexcept {
  if (block != nullptr) host_blocks.fetch_sub(1, kRelaxed);
  __real_free(block);
}

void operator delete(void* block, size_t /*bytes*/) noexcept { operator delete(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { operator delete(block); }
void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { operator delete(block); }
