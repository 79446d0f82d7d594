// Opens model files of any supported kind.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/file.hpp"
#include "graph/network.hpp"

namespace convlite {

/// A file's path, or its contents.
using Source = std::variant<std::string, Bytes>;

/// Reads an ONNX model or a Darknet cfg, told apart by content. A cfg's `weights` are by default the .weights file
/// beside it. An error says what a file of another kind is, and lists all unsupported operators at once.
Network load_network(const Source& model, const std::optional<Source>& weights = std::nullopt);

struct Description {
  std::string format;  ///< "onnx" or "darknet".
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, int64_t> operators;  ///< How many layers there are of each kind.
  int64_t parameters = 0;                    ///< The elements of all constants.
  int64_t parameter_bytes = 0;
  std::vector<std::string> unsupported;
  std::map<std::string, std::string> metadata;
};

/// As `load_network`, but it reports unsupported operators where that fails.
Description describe_model(const Source& model, const std::optional<Source>& weights = std::nullopt);

}  // namespace convlite
