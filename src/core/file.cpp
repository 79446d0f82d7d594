#include "core/file.hpp"

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "core/device.hpp"
#include "core/error.hpp"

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
  if (std::fread(bytes.owner.get(), 1, size, file.get()) != size) refuse("it ended early");
  return bytes;
}

Bytes copy_bytes(std::string_view bytes) {
  Bytes copy = allocate_bytes(bytes.size());
  bytes.copy(static_cast<char*>(copy.owner.get()), bytes.size());
  return copy;
}

}  // namespace convlite
