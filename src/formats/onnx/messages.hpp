// Encodes the messages of onnx.proto that a written model is made of.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/network.hpp"

namespace convlite::onnx {

/// A model's file, written in the order in which it runs.
class ModelEncoder {
 public:
  static constexpr int64_t kOpset = 19;
  using Attribute = std::variant<int64_t, float, std::string, Shape>;
  using Attributes = std::vector<std::pair<std::string, Attribute>>;

  /// An open first size is called "batch".
  void add_input(const Port& port);
  void add_output(const Port& port);
  /// From a host tensor with any strides.
  void add_initializer(const std::string& name, const Tensor& tensor);
  void add_node(const std::string& type, const std::string& name, const std::vector<std::string>& inputs,
                const std::string& output, const Attributes& attributes);

  std::string finish(const std::map<std::string, std::string>& metadata) &&;

 private:
  std::string graph_;
};

}  // namespace convlite::onnx
