// The numbers of the fields are onnx.proto's.
#include "formats/onnx/messages.hpp"

#include <protozero/pbf_writer.hpp>

#include "formats/onnx/proto.hpp"

namespace convlite::onnx {
namespace {

using Message = protozero::pbf_writer;

constexpr int64_t kIrVersion = 9;
/// Protocol buffers' own limit, less room for the fields around the graph.
constexpr size_t kLargestGraph = (size_t{1} << 31) - (1 << 24);

void write_port(Message info, const Port& port) {
  info.add_string(1, port.name);
  Message type(info, 2);
  Message tensor(type, 1);
  tensor.add_int32(1, int32_t(port.dtype));
  if (!port.shape) return;
  Message shape(tensor, 2);
  for (int axis = 0; axis < port.shape->rank(); ++axis) {
    const int64_t size = (*port.shape)[axis];
    Message dimension(shape, 1);
    size != kOpenSize ? dimension.add_int64(1, size)
                      : dimension.add_string(2, axis == 0 ? "batch" : text(port.name, "_", axis));
  }
}

void write_attribute(Message message, const std::string& name, const ModelEncoder::Attribute& value) {
  using Type = proto::Attribute::Type;
  const auto set_type = [&](Type type) { message.add_int64(20, int64_t(type)); };
  message.add_string(1, name);
  if (const auto* real = std::get_if<float>(&value)) {
    message.add_float(2, *real);
    set_type(Type::Float);
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    message.add_int64(3, *integer);
    set_type(Type::Int);
  } else if (const auto* word = std::get_if<std::string>(&value)) {
    message.add_string(4, *word);
    set_type(Type::String);
  } else {
    for (const int64_t item : std::get<Shape>(value)) message.add_int64(8, item);
    set_type(Type::Ints);
  }
}

}  // namespace

void ModelEncoder::add_input(const Port& port) {
  Message graph(graph_);
  write_port({graph, 11}, port);
}

void ModelEncoder::add_output(const Port& port) {
  Message graph(graph_);
  write_port({graph, 12}, port);
}

void ModelEncoder::add_initializer(const std::string& name, const Tensor& tensor) {
  const auto size = size_t(byte_size(tensor.dtype, tensor.shape.count()));
  if (graph_.size() + size > kLargestGraph) fail(ErrorCode::Unsupported, "one ONNX file holds 2 GB at most");
  const Tensor dense = Tensor::empty(tensor);
  copy_elements(tensor, dense);
  Message graph(graph_);
  Message message(graph, 5);
  for (const int64_t side : tensor.shape) message.add_int64(1, side);
  message.add_int32(2, int32_t(tensor.dtype));
  message.add_string(8, name);
  message.add_bytes(9, dense.as<char>(), size);
}

void ModelEncoder::add_node(const std::string& type, const std::string& name, const std::vector<std::string>& inputs,
                            const std::string& output, const Attributes& attributes) {
  Message graph(graph_);
  Message node(graph, 1);
  for (const std::string& input : inputs) node.add_string(1, input);
  node.add_string(2, output);
  node.add_string(3, name);
  node.add_string(4, type);
  for (const auto& [key, value] : attributes) write_attribute({node, 5}, key, value);
}

std::string ModelEncoder::finish(const std::map<std::string, std::string>& metadata) && {
  Message(graph_).add_string(2, "main");
  std::string file;
  Message model(file);
  model.add_int64(1, kIrVersion);
  model.add_string(2, "convlite");
  model.add_message(7, graph_);
  Message(model, 8).add_int64(2, kOpset);
  for (const auto& [key, value] : metadata) {
    Message entry(model, 14);
    entry.add_string(1, key);
    entry.add_string(2, value);
  }
  return file;
}

}  // namespace convlite::onnx
