// An ONNX file as a tree of protocol buffer fields, which can be changed in any way and written back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convlite::fuzz {

/// What a field holds: a plain value, or one of onnx.proto's messages.
enum class Kind : uint8_t {
  Integer,
  Float,
  Double,
  Bytes,
  Model,
  Opset,
  Entry,
  Function,
  Graph,
  Node,
  Attribute,
  Tensor,
  Port,
  Type,
  TensorType,
  Shape,
  Dimension,
};

// The numbers of the fields that the mutations know by meaning.
enum ModelField : uint32_t { kGraph = 7 };
enum GraphField : uint32_t { kNode = 1, kInitializer = 5, kInputPort = 11, kOutputPort = 12 };
enum NodeField : uint32_t { kInput = 1, kOutput = 2, kOperator = 4, kAttribute = 5, kDomain = 7 };
enum TensorField : uint32_t { kSize = 1, kDataType = 2, kTensorName = 8, kRawData = 9 };
/// Of a port or an attribute, of a tensor's type, and of a dimension.
enum FirstField : uint32_t { kName = 1, kElementType = 1, kFixedSize = 1 };

struct Field {
  uint32_t number = 0;
  Kind kind = Kind::Integer;
  int64_t integer = 0;
  double real = 0;
  std::string bytes = {};
  std::vector<Field> fields = {};

  static Field of(uint32_t number, int64_t integer) { return {number, Kind::Integer, integer}; }
  static Field of(uint32_t number, std::string bytes) { return {number, Kind::Bytes, 0, 0, std::move(bytes)}; }

  /// The first field of that number, which is added if there is none.
  Field& at(uint32_t wanted, Kind wanted_kind = Kind::Bytes);
  std::vector<Field*> each(uint32_t wanted);
  /// At any depth, and itself too.
  std::vector<Field*> all(Kind wanted);
};

/// None if the file is malformed.
std::optional<Field> parse_model(std::string_view file);
std::string serialise(const Field& message);

}  // namespace convlite::fuzz
