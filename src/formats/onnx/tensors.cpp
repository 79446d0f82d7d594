#include "formats/onnx/tensors.hpp"

#include <charconv>
#include <filesystem>

#include "formats/onnx/node.hpp"

namespace convlite::onnx {
namespace {

uint64_t byte_count(std::string_view key, std::string_view digits) {
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the end.
  const std::from_chars_result parsed = std::from_chars(digits.data(), end, value);
  require(parsed.ec == std::errc{} && parsed.ptr == end, "its external ", key, " \"", digits, "\" is not a number");
  return value;
}

/// The lists of integers hold 16-bit floats by bit pattern, and 4-bit integers two to an entry.
Tensor from_lists(const TensorType& type, const proto::TensorData& data) {
  if (type.dtype == DType::F32 || type.dtype == DType::F64) return Tensor::from_reals(type, data.reals);
  if (!is_half(type.dtype) && bit_width(type.dtype) >= 8) return Tensor::from_integers(type, data.integers);
  const int64_t count = type.shape.count();
  const TensorType carrier =
      is_half(type.dtype) ? TensorType{DType::U16, {count}} : TensorType{DType::U8, {(count + 1) / 2}};
  const Tensor bits = Tensor::from_integers(carrier, data.integers);
  return {Layout::row_major(type), bits.data, bits.owner};
}

}  // namespace

Tensor TensorReader::read(const proto::TensorData& data) {
  const TensorType type{element_type(data.data_type), Shape(data.dims)};
  const int64_t size = byte_size(type.dtype, type.shape.count());
  if (size == 0) return Tensor::empty(type);
  if (!data.is_external && !data.raw) return from_lists(type, data);
  const Bytes bytes = data.is_external ? external_bytes(data, size) : Bytes{*data.raw, file_.owner};
  require(int64_t(bytes.view.size()) == size, "it has ", bytes.view.size(), " bytes, but ", type, " needs ", size);
  return {Layout::row_major(type), const_cast<char*>(bytes.view.data()), bytes.owner};
}

Bytes TensorReader::external_bytes(const proto::TensorData& data, int64_t size) {
  std::string_view location;
  uint64_t offset = 0;
  uint64_t length = size;
  for (const auto& [key, value] : data.external) {
    if (key == "location") location = value;
    if (key == "offset") offset = byte_count(key, value);
    if (key == "length") length = byte_count(key, value);
  }
  const Bytes& file = side_file(location);
  require(offset <= file.view.size() && length <= file.view.size() - offset, "\"", location, "\" is truncated: it has ",
          file.view.size(), " bytes, but ", length, " are needed from offset ", offset);
  return {file.view.substr(offset, length), file.owner};
}

const Bytes& TensorReader::side_file(std::string_view location) {
  namespace fs = std::filesystem;
  if (!path_) {
    fail(ErrorCode::Io, "its data is in the file \"", location, "\", which only a model loaded by path can find");
  }
  const fs::path relative(location);
  const auto refuse_outside = [&](bool inside) {
    require(inside, "its data file \"", location, "\" is not inside the model's folder");
  };
  refuse_outside(relative.is_relative() && location.find('\0') == std::string_view::npos &&
                 std::ranges::count(relative, fs::path("..")) == 0);

  const auto resolved = [&](const fs::path& name) {
    std::error_code error;
    fs::path real = fs::canonical(name, error);
    if (error) fail(ErrorCode::Io, "cannot read its data file \"", location, "\": ", error.message());
    return real;
  };
  const fs::path folder = resolved((fs::path(".") / *path_).parent_path());
  const fs::path path = resolved(folder / relative);
  // Download caches link a model and its data into one store, which is then the model's folder too.
  refuse_outside(std::ranges::mismatch(folder, path).in1 == folder.end() ||
                 path.parent_path() == resolved(*path_).parent_path());
  Bytes& bytes = side_files_[path.string()];
  if (!bytes.owner) bytes = read_file(path.string());
  return bytes;
}

}  // namespace convlite::onnx
