// Whole files as shared bytes, which a model's constants point into.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace convlite {

struct Bytes {
  std::string_view view;
  std::shared_ptr<void> owner;
};

/// Reads rather than maps, so that a file changed after loading cannot alter a model or fault its process.
Bytes read_file(const std::string& path);
Bytes copy_bytes(std::string_view bytes);

}  // namespace convlite
