#include "messages.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace convlite::fuzz {
namespace {

using enum Kind;

struct Nesting {
  Kind outer;
  uint32_t number;
  Kind inner;
};

constexpr Nesting kNestings[] = {
    {Model, kGraph, Graph},     {Model, 8, Opset},
    {Model, 14, Entry},         {Model, 25, Function},
    {Function, 7, Node},        {Function, 9, Opset},
    {Function, 11, Attribute},  {Graph, kNode, Node},
    {Graph, kInputPort, Port},  {Graph, kInitializer, Tensor},
    {Graph, kOutputPort, Port}, {Node, kAttribute, Attribute},
    {Attribute, 5, Tensor},     {Attribute, 6, Graph},
    {Tensor, 13, Entry},        {Port, 2, Type},
    {Type, 1, TensorType},      {TensorType, 2, Shape},
    {Shape, 1, Dimension},
};

Kind kind_within(Kind outer, uint32_t number) {
  for (const Nesting& nesting : kNestings) {
    if (nesting.outer == outer && nesting.number == number) return nesting.inner;
  }
  return Bytes;
}

std::vector<Field> parse(Kind kind, protozero::pbf_reader reader) {
  std::vector<Field> fields;
  while (reader.next()) {
    Field field{reader.tag()};
    switch (reader.wire_type()) {
      case protozero::pbf_wire_type::varint:
        field.integer = reader.get_int64();
        break;
      case protozero::pbf_wire_type::fixed32:
        field = {field.number, Float, 0, reader.get_float()};
        break;
      case protozero::pbf_wire_type::fixed64:
        field = {field.number, Double, 0, reader.get_double()};
        break;
      default:
        field.kind = kind_within(kind, field.number);
        field.kind == Bytes ? void(field.bytes = reader.get_bytes())
                            : void(field.fields = parse(field.kind, reader.get_message()));
    }
    fields.push_back(std::move(field));
  }
  return fields;
}

void collect(Field& field, Kind wanted, std::vector<Field*>& found) {
  if (field.kind == wanted) found.push_back(&field);
  for (Field& inner : field.fields) collect(inner, wanted, found);
}

}  // namespace

Field& Field::at(uint32_t wanted, Kind wanted_kind) {
  const std::vector<Field*> found = each(wanted);
  return found.empty() ? fields.emplace_back(Field{wanted, wanted_kind}) : *found[0];
}

std::vector<Field*> Field::each(uint32_t wanted) {
  std::vector<Field*> found;
  for (Field& field : fields) {
    if (field.number == wanted) found.push_back(&field);
  }
  return found;
}

std::vector<Field*> Field::all(Kind wanted) {
  std::vector<Field*> found;
  collect(*this, wanted, found);
  return found;
}

std::optional<Field> parse_model(std::string_view file) {
  try {
    return Field{.kind = Model, .fields = parse(Model, {file.data(), file.size()})};
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

std::string serialise(const Field& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message.fields) {
    if (field.kind == Integer) writer.add_int64(field.number, field.integer);
    if (field.kind == Float) writer.add_float(field.number, float(field.real));
    if (field.kind == Double) writer.add_double(field.number, field.real);
    if (field.kind >= Bytes) writer.add_bytes(field.number, field.kind == Bytes ? field.bytes : serialise(field));
  }
  return bytes;
}

}  // namespace convlite::fuzz
