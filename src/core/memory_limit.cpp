#include "core/memory_limit.hpp"

#include <sys/sysinfo.h>

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "core/error.hpp"

namespace convlite {
namespace {

constexpr const char* kVariable = "CONVLITE_MEMORY_LIMIT";

std::atomic<size_t> claimed = 0;

size_t read_limit() {
  const char* setting = std::getenv(kVariable);  // NOLINT(concurrency-mt-unsafe)
  if (setting == nullptr || *setting == '\0') {
    struct sysinfo machine{};
    return sysinfo(&machine) == 0 ? (size_t{machine.totalram} + machine.totalswap) * machine.mem_unit : SIZE_MAX;
  }
  size_t bytes = 0;
  const char* end = setting + std::strlen(setting);
  require(std::from_chars(setting, end, bytes).ptr == end && bytes > 0, kVariable, " is \"", setting,
          "\", but must be a positive number of bytes");
  return bytes;
}

size_t limit() {
  static const size_t bytes = read_limit();
  return bytes;
}

}  // namespace

void claim_host_memory(size_t bytes) {
  size_t before = claimed.load(std::memory_order_relaxed);
  do {
    if (bytes > limit() - before) {
      fail(ErrorCode::OutOfMemory, "cannot allocate ", bytes, " bytes of host memory: ", before,
           " are in use, and the limit (", kVariable, ") is ", limit());
    }
  } while (!claimed.compare_exchange_weak(before, before + bytes, std::memory_order_relaxed));
}

void release_host_memory(size_t bytes) noexcept { claimed.fetch_sub(bytes, std::memory_order_relaxed); }

void check_fits_host(const TensorType& type) {
  const auto bytes = size_t(byte_size(type.dtype, type.shape.count()));
  if (bytes <= limit()) return;
  fail(ErrorCode::OutOfMemory, type, " takes ", bytes, " bytes of host memory, and the limit (", kVariable, ") is ",
       limit());
}

}  // namespace convlite
