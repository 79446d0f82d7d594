// Turns a file's tensors into constants, wherever their data is kept.
#pragma once

#include <map>

#include "core/file.hpp"
#include "core/tensor.hpp"
#include "formats/onnx/proto.hpp"

namespace convlite::onnx {

class TensorReader {
 public:
  TensorReader(Bytes file, std::optional<std::string> path) : file_(std::move(file)), path_(std::move(path)) {}

  /// Raw and external data are not copied.
  Tensor read(const proto::TensorData& data);

 private:
  Bytes external_bytes(const proto::TensorData& data, int64_t size);
  const Bytes& side_file(std::string_view location);

  Bytes file_;
  std::optional<std::string> path_;
  std::map<std::string, Bytes> side_files_;  // By canonical path.
};

}  // namespace convlite::onnx
