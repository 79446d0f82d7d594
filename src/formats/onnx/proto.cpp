#include "formats/onnx/proto.hpp"

#include <protozero/pbf_reader.hpp>

#include "core/error.hpp"

namespace convlite::onnx::proto {
namespace {

using Wire = protozero::pbf_wire_type;

/// A few bytes of the file become a struct many times their size, so the texts and messages within one are counted.
constexpr int64_t kMostParts = 4'000'000;

class Field;

/// Reads one field into a message's struct. The numbers are onnx.proto's.
template <class T>
using FieldReader = void (*)(Field& field, T& message);

/// A message's current field. protozero only asserts the wire type, so each read checks it.
class Field {
 public:
  Field(Message message, int64_t& parts) : reader_(message.data(), message.size()), parts_(parts) {}

  template <class T>
  T read_all(FieldReader<T> read, T result) {
    while (next()) read(*this, result);
    return result;
  }

  uint32_t number() const { return reader_.tag(); }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  double float32() { return take(Wire::fixed32).get_float(); }
  Text bytes() {
    if (++parts_ > kMostParts) fail(ErrorCode::InvalidModel, "a graph has more than ", kMostParts, " names and parts");
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  /// Names become C strings.
  Text name() {
    const Text text = bytes();
    if (text.find('\0') != Text::npos) fail(ErrorCode::InvalidModel, "the file is damaged: a name holds a null byte");
    return text;
  }
  template <class T>
  T message(FieldReader<T> read, T result = {}) {
    return Field(bytes(), parts_).read_all(read, std::move(result));
  }

  // Repeated numbers come packed, or one to a field.
  void append_integers(std::vector<int64_t>& list) {
    if (!is_packed()) return list.push_back(integer());
    for (const int64_t value : take(Wire::length_delimited).get_packed_int64()) list.push_back(value);
  }
  void append_floats(std::vector<double>& list) {
    if (!is_packed()) return list.push_back(float32());
    for (const float value : take(Wire::length_delimited).get_packed_float()) list.push_back(value);
  }
  void append_doubles(std::vector<double>& list) {
    if (!is_packed()) return list.push_back(take(Wire::fixed64).get_double());
    for (const double value : take(Wire::length_delimited).get_packed_double()) list.push_back(value);
  }

 private:
  /// Moves to the next field, past the current one if that was not read.
  bool next() {
    if (unread_) reader_.skip();
    return unread_ = reader_.next();
  }
  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader& take(Wire expected) {
    if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  int64_t& parts_;
  bool unread_ = false;
};

template <class T>
T parse(Message message, FieldReader<T> read) {
  try {
    int64_t parts = 0;
    return Field(message, parts).read_all(read, T{});
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorCode::InvalidModel, "the file is truncated or damaged: it ends inside an ONNX message");
  } catch (const protozero::exception&) {
    fail(ErrorCode::InvalidModel, "the file is damaged: it holds a malformed ONNX message");
  }
}

void read_entry(Field& field, std::pair<Text, Text>& entry) {
  if (field.number() == 1) entry.first = field.bytes();
  if (field.number() == 2) entry.second = field.bytes();
}

void read_opset(Field& field, std::pair<Text, int64_t>& opset) {
  if (field.number() == 1) opset.first = field.bytes();
  if (field.number() == 2) opset.second = field.integer();
}

void read_tensor(Field& field, TensorData& tensor) {
  const uint32_t number = field.number();
  if (number == 1) field.append_integers(tensor.dims);
  if (number == 2) tensor.data_type = field.integer();
  if (number == 4) field.append_floats(tensor.reals);
  if (number == 5 || number == 7 || number == 11) field.append_integers(tensor.integers);
  if (number == 8) tensor.name = field.name();
  if (number == 9) tensor.raw = field.bytes();
  if (number == 10) field.append_doubles(tensor.reals);
  if (number == 13) tensor.external.push_back(field.message(read_entry));
  if (number == 14) tensor.is_external = field.integer() == 1;
}

void read_attribute(Field& field, Attribute& attribute) {
  const uint32_t number = field.number();
  if (number == 1) attribute.name = field.name();
  if (number == 2) attribute.real = field.float32();
  if (number == 3) attribute.integer = field.integer();
  if (number == 4 || number == 5 || number == 6) attribute.bytes = field.bytes();
  if (number == 7) field.append_floats(attribute.reals);
  if (number == 8) field.append_integers(attribute.integers);
  if (number == 9) attribute.strings.push_back(field.bytes());
  if (number == 20) attribute.type = Attribute::Type(field.integer());
  if (number == 21) attribute.reference = field.bytes();
}

void read_node(Field& field, Node& node) {
  const uint32_t number = field.number();
  if (number == 1) node.inputs.push_back(field.name());
  if (number == 2) node.outputs.push_back(field.name());
  if (number == 3) node.name = field.name();
  if (number == 4) node.op_type = field.name();
  if (number == 5) node.attributes.push_back(field.message(read_attribute));
  if (number == 7) node.domain = field.name();
  if (number == 8) node.overload = field.bytes();
}

void read_dimension(Field& field, int64_t& size) {
  if (field.number() == 1) size = field.integer();
}

void read_shape(Field& field, std::vector<int64_t>& sizes) {
  if (field.number() == 1) sizes.push_back(field.message<int64_t>(read_dimension, -1));
}

void read_tensor_type(Field& field, ValueInfo& info) {
  if (field.number() == 1) info.element_type = field.integer();
  if (field.number() == 2) info.shape = field.message(read_shape);
}

void read_type(Field& field, ValueInfo& info) {
  constexpr uint32_t kDenotation = 6;
  if (field.number() == 1) {
    info = field.message(read_tensor_type, std::move(info));
  } else if (field.number() != kDenotation) {
    info.is_tensor = false;
  }
}

void read_value_info(Field& field, ValueInfo& info) {
  if (field.number() == 1) info.name = field.name();
  if (field.number() == 2) info = field.message(read_type, std::move(info));
}

void read_graph(Field& field, Graph& graph) {
  const uint32_t number = field.number();
  if (number == 1) graph.nodes.push_back(field.message(read_node));
  if (number == 5) graph.initializers.push_back(field.bytes());
  if (number == 11) graph.inputs.push_back(field.message(read_value_info));
  if (number == 12) graph.outputs.push_back(field.message(read_value_info));
  if (number == 15) graph.has_sparse_initializers = true;
}

void read_function(Field& field, Function& function) {
  const uint32_t number = field.number();
  if (number == 1) function.name = field.bytes();
  if (number == 4) function.body.inputs.emplace_back().name = field.name();
  if (number == 5) function.body.outputs.emplace_back().name = field.name();
  if (number == 7) function.body.nodes.push_back(field.message(read_node));
  if (number == 9) function.opsets.push_back(field.message(read_opset));
  if (number == 10) function.domain = field.bytes();
  if (number == 11) function.defaults.push_back(field.message(read_attribute));
  if (number == 13) function.overload = field.bytes();
}

void read_model(Field& field, Model& model) {
  const uint32_t number = field.number();
  if (number == 7) model.graph = field.bytes();
  if (number == 8) model.opsets.push_back(field.message(read_opset));
  if (number == 14) model.metadata.push_back(field.message(read_entry));
  if (number == 25) model.functions.push_back(field.message(read_function));
}

}  // namespace

Model parse_model(Message message) { return parse(message, read_model); }

Graph parse_graph(Message message) { return parse(message, read_graph); }

TensorData parse_tensor(Message message) { return parse(message, read_tensor); }

}  // namespace convlite::onnx::proto
