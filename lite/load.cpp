#include "lite/load.hpp"

#include <filesystem>

#include "formats/darknet/reader.hpp"
#include "formats/onnx/reader.hpp"

namespace convlite {
namespace {

using namespace std::string_view_literals;

struct ForeignKind {
  size_t offset;
  std::string_view magic;
  std::string_view advice;
};

constexpr std::string_view kMegEngine = "this is a MegEngine model; convert it to ONNX with mgeconvert";
constexpr std::string_view kPyTorch = "this is a PyTorch checkpoint; export its model with torch.onnx.export";
constexpr std::string_view kTensorRt = "this is a TensorRT engine; load the ONNX file that it was built from";
constexpr std::string_view kDarknetWeights = "these are Darknet weights; load the .cfg file that describes them";
constexpr std::string_view kLfsPointer = "version https://git-lfs";

constexpr auto kForeignKinds = std::to_array<ForeignKind>({
    {0, "MGB", kMegEngine},
    {0, "mgb0", kMegEngine},
    {8, "mge2", kMegEngine},
    {0, "PK\3\4", "this is a zip archive, such as a PyTorch checkpoint; export its model with torch.onnx.export"},
    {0, "\x80\2", kPyTorch},
    {0, "\x80\3", kPyTorch},
    {0, "\x80\4", kPyTorch},
    {0, "\x80\5", kPyTorch},
    {0, "ptrt", kTensorRt},
    {0, "ftrt", kTensorRt},
    {4, "{\"description\"", kTensorRt},  // Ultralytics puts its metadata before the engine.
    {4, "TFL3", "this is a TensorFlow Lite model; convert it to ONNX with tf2onnx"},
    {4, "ORTM", "this is an ONNX Runtime .ort file; load the ONNX file that it was made from"},
    {0, "\x89HDF", "this is an HDF5 file, such as a Keras model; convert it to ONNX with tf2onnx"},
    {6, "\0\0{\""sv, "this is a safetensors file, which has weights but no network; export the model to ONNX"},
    {0, "\0\0\0\0\1\0\0\0"sv, kDarknetWeights},
    {0, "\0\0\0\0\2\0\0\0"sv, kDarknetWeights},
    {0, "<", "this is a web page or XML, not a model; if it was downloaded, check the address"},
});

/// Protocol buffers' own limit. Weights in other files are limited only by memory.
void check_model_size(const Source& source) {
  constexpr uintmax_t kLargestModel = uintmax_t{1} << 31;
  const auto* path = std::get_if<std::string>(&source);
  std::error_code unreadable;
  const uintmax_t size =
      path != nullptr ? std::filesystem::file_size(*path, unreadable) : std::get<Bytes>(source).view.size();
  if (unreadable || size <= kLargestModel) return;
  fail(ErrorCode::InvalidModel, path != nullptr ? text("\"", *path, "\"") : "the file", " has ", size,
       " bytes, and the limit is ", kLargestModel, ": a larger ONNX model keeps its weights in side files");
}

Bytes contents_of(const Source& source) {
  const auto* path = std::get_if<std::string>(&source);
  Bytes bytes = path != nullptr ? read_file(*path) : std::get<Bytes>(source);
  if (bytes.view.starts_with(kLfsPointer)) {
    fail(ErrorCode::InvalidModel, path != nullptr ? text("\"", *path, "\"") : "this",
         " is a Git LFS pointer, not the file itself; fetch that with \"git lfs pull\"");
  }
  return bytes;
}

void refuse_foreign(std::string_view bytes) {
  if (bytes.empty()) fail(ErrorCode::InvalidModel, "the file is empty");
  for (const ForeignKind& kind : kForeignKinds) {
    if (bytes.size() >= kind.offset && bytes.substr(kind.offset).starts_with(kind.magic))
      fail(ErrorCode::InvalidModel, kind.advice);
  }
}

/// Protocol buffers are written in field order, and an ONNX model's first field is its IR version.
bool is_onnx(std::string_view bytes) { return bytes.starts_with('\x08'); }

/// Whether its first line with content opens a section or a comment. Editors may add a byte-order mark.
bool is_cfg(std::string_view bytes) {
  const size_t first = bytes.find_first_not_of("\xEF\xBB\xBF\xFF\xFE\0 \t\r\n"sv);
  return first != std::string_view::npos && "[#;"sv.find(bytes[first]) != std::string_view::npos;
}

struct Loaded {
  std::string_view format;
  Network network;
  std::vector<std::string> unsupported = {};
};

Loaded read_model(const Bytes& bytes, const std::string* path, const std::optional<Source>& weights) {
  refuse_foreign(bytes.view);
  if (is_onnx(bytes.view)) {
    require(!weights, "an ONNX model takes no separate weights");
    onnx::Reading reading = onnx::read(bytes, path != nullptr ? std::optional(*path) : std::nullopt);
    return {"onnx", std::move(reading.network), std::move(reading.unsupported)};
  }
  if (!is_cfg(bytes.view)) fail(ErrorCode::InvalidModel, "this is neither an ONNX model nor a Darknet cfg");
  require(weights || path != nullptr, "a Darknet cfg that is loaded from bytes needs its weights too");
  const Source beside = weights ? *weights : std::filesystem::path(*path).replace_extension(".weights").string();
  return {"darknet", darknet::read(bytes, contents_of(beside))};
}

/// The error, after the file's name where there is one.
Error located(const Error& error, const Source& model) {
  const auto* path = std::get_if<std::string>(&model);
  return path != nullptr ? error.within(*path) : error;
}

Loaded load(const Source& model, const std::optional<Source>& weights) {
  check_model_size(model);
  const Bytes bytes = contents_of(model);
  try {
    return read_model(bytes, std::get_if<std::string>(&model), weights);
  } catch (const Error& error) {
    throw located(error, model);
  }
}

}  // namespace

Network load_network(const Source& model, const std::optional<Source>& weights) {
  Loaded loaded = load(model, weights);
  if (loaded.unsupported.empty()) return std::move(loaded.network);
  std::string message = "the model needs what convlite does not support:";
  for (const std::string& item : loaded.unsupported) message += "\n  " + item;
  throw located({ErrorCode::Unsupported, message}, model);
}

Description describe_model(const Source& model, const std::optional<Source>& weights) {
  const Loaded loaded = load(model, weights);
  const Network& network = loaded.network;
  Description description{std::string(loaded.format), network.inputs,  network.outputs, {}, 0, 0,
                          loaded.unsupported,         network.metadata};
  for (const Layer& layer : network.layers) ++description.operators[layer.kind];
  for (const auto& [slot, tensor] : network.constants) {
    description.parameters += tensor.shape.count();
    description.parameter_bytes += byte_size(tensor.dtype, tensor.shape.count());
  }
  return description;
}

}  // namespace convlite
