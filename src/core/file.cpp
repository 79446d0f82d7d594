#include "core/file.hpp"

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "core/device.hpp"
#include "core/error.hpp"
#include "core/interrupt.hpp"

namespace convlite {
namespace {

Bytes allocate_bytes(size_t size) {
  const std::shared_ptr<void> memory = host_allocator()->allocate(size);
  return {{static_cast<const char*>(memory.get()), size}, memory};
}

}  // namespace

Bytes read_file(const std::string& path) {
  const auto refuse = [&](const std::string& cause) { fail(ErrorCode::Io, "cannot read \"", path, "\": ", cause); };
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error) refuse(error.message());
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) refuse(std::generic_category().message(errno));
  Bytes bytes = allocate_bytes(size);
  constexpr size_t kPartBytes = size_t{16} << 20;
  for (size_t done = 0; done < size; done += kPartBytes) {
    poll_interrupt();
    const size_t part = std::min(kPartBytes, size - done);
    if (std::fread(static_cast<char*>(bytes.owner.get()) + done, 1, part, file.get()) != part) refuse("it ended early");
  }
  return bytes;
}

Bytes copy_bytes(std::string_view bytes) {
  Bytes copy = allocate_bytes(bytes.size());
  bytes.copy(static_cast<char*>(copy.owner.get()), bytes.size());
  return copy;
}

}  // namespace convlite
