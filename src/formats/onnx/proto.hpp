// The messages of onnx.proto, as far as inference needs them. All text points into the file.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "core/shape.hpp"

namespace convlite::onnx::proto {

using Text = std::string_view;
/// A nested message that is parsed when it is needed, so that parsing never recurses.
using Message = std::string_view;
using Entries = std::vector<std::pair<Text, Text>>;

struct TensorData {
  Text name;
  std::vector<int64_t> dims;
  int64_t data_type = 0;
  std::optional<Text> raw;
  std::vector<double> reals;
  std::vector<int64_t> integers;
  bool is_external = false;
  Entries external;
};

struct Attribute {
  enum class Type : int64_t { Undefined, Float, Int, String, Tensor, Graph, Floats, Ints, Strings };
  Text name;
  Type type = {};
  Text reference;  ///< The calling node's attribute that this stands for, in a function's body.
  double real = 0;
  int64_t integer = 0;
  Text bytes;  ///< A string, or a tensor's or graph's message.
  std::vector<double> reals;
  std::vector<int64_t> integers;
  std::vector<Text> strings;
};

struct Node {
  Text name;
  Text domain;
  Text op_type;
  Text overload;
  std::vector<Text> inputs;
  std::vector<Text> outputs;
  std::vector<Attribute> attributes;
};

struct ValueInfo {
  Text name;
  bool is_tensor = true;
  int64_t element_type = 0;                   ///< Zero where it is not declared.
  std::optional<std::vector<int64_t>> shape;  ///< An open size is negative.
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Message> initializers;
  bool has_sparse_initializers = false;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

using Opsets = std::vector<std::pair<Text, int64_t>>;

struct Function {
  Text name;
  Text domain;
  Text overload;
  Graph body;
  std::vector<Attribute> defaults;
  Opsets opsets;
};

struct Model {
  std::optional<Message> graph;
  Opsets opsets;
  Entries metadata;
  std::vector<Function> functions;
};

// These fail with `ErrorCode::InvalidModel` on a truncated or malformed message.
Model parse_model(Message message);
Graph parse_graph(Message message);
TensorData parse_tensor(Message message);

}  // namespace convlite::onnx::proto
