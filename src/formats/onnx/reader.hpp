// Reads ONNX files, which it does not trust.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/file.hpp"
#include "graph/network.hpp"

namespace convlite::onnx {

struct Reading {
  /// It can be run only if nothing is unsupported. Its constants point into the file's bytes.
  Network network;
  /// Each operator, attribute or type that cannot be run, once.
  std::vector<std::string> unsupported;
};

/// External data is sought in the folder of `path` and nowhere else. Without one, a model that has such data is
/// refused.
Reading read(const Bytes& file, const std::optional<std::string>& path);

}  // namespace convlite::onnx
