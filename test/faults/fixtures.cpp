#include "fixtures.hpp"

#include <protozero/pbf_writer.hpp>

#include <cstdlib>
#include <map>
#include <mutex>
#include <random>

#include "injection.hpp"

namespace convlite::faults {
namespace {

constexpr std::string_view kDetector = R"([net]
width=32
height=32
channels=3
[convolutional]
batch_normalize=1
filters=16
size=3
pad=1
activation=leaky
[maxpool]
size=2
stride=2
[convolutional]
filters=16
size=3
pad=1
activation=mish
[shortcut]
from=-2
[upsample]
stride=2
[route]
layers=-1,0
[convolutional]
filters=7
size=1
activation=linear
[yolo]
mask=0
anchors=8,8
classes=2
num=1
)";

constexpr std::string_view kHeavy = R"([net]
width=8
height=8
channels=3
[convolutional]
filters=192
size=1
activation=relu
[convolutional]
filters=208
size=3
activation=relu
[avgpool]
[connected]
output=10
activation=linear
)";

/// They are small and positive, which suits a variance too.
std::string darknet_weights(size_t count) {
  const int32_t header[] = {0, 2, 5, 0, 0};
  std::vector<float> values(count);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed)
  for (float& value : values) value = float(1 + random() % 99) / 2000;
  return std::string(reinterpret_cast<const char*>(header), sizeof header)
      .append(reinterpret_cast<const char*>(values.data()), count * sizeof(float));
}

/// One field of a protocol buffer. A message is its fields, joined.
std::string field(uint32_t number, const std::string& bytes) {
  std::string result;
  protozero::pbf_writer(result).add_bytes(number, bytes);
  return result;
}

std::string field(uint32_t number, int64_t value) {
  std::string result;
  protozero::pbf_writer(result).add_int64(number, value);
  return result;
}

std::string node(const std::string& op, const std::vector<std::string>& inputs, const std::string& output,
                 const std::string& attribute = "") {
  std::string fields;
  for (const std::string& input : inputs) fields += field(1, input);
  return field(1, fields + field(2, output) + field(4, op) + attribute);
}

std::string port(const std::string& name, cvl_dtype dtype) {
  return field(1, name) + field(2, field(1, field(1, dtype)));
}

std::string input(const std::string& name, cvl_dtype dtype) { return field(11, port(name, dtype)); }
std::string output(const std::string& name, cvl_dtype dtype) { return field(12, port(name, dtype)); }

std::string looping_model() {
  const std::string body = node("Add", {"v", "v"}, "twice") + input("trip", CVL_INT64) + input("go", CVL_BOOL) +
                           input("v", CVL_FLOAT32) + output("go", CVL_BOOL) + output("twice", CVL_FLOAT32);
  const std::string graph =
      node("Relu", {"x"}, "kept") + node("NonZero", {"kept"}, "places") + node("Size", {"places"}, "count") +
      node("Loop", {"count", "", "x"}, "y", field(5, field(1, "body") + field(6, body) + field(20, 5))) +
      input("x", CVL_FLOAT32) + output("y", CVL_FLOAT32);
  return field(1, 10) + field(7, graph) + field(8, field(2, 21));
}

}  // namespace

bool is_thorough() { return std::getenv("CONVLITE_THOROUGH") != nullptr; }

cvl::Options options_for(cvl_device device) { return std::move(cvl::Options().device(cvl::device_name(device))); }

void use_own_allocator(cvl::Options& options, cvl_device device) {
  struct Blocks {
    std::mutex mutex;
    std::map<void*, cvl::Tensor> lent;
  };
  const auto blocks = std::make_shared<Blocks>();
  const auto allocate = [=](size_t bytes, size_t /*alignment*/) -> void* {
    if (fails(Request::UserAllocator)) return nullptr;
    cvl::Tensor block = cvl::Tensor::empty(CVL_UINT8, {int64_t(bytes)}, device);
    const std::lock_guard lock(blocks->mutex);
    return blocks->lent.emplace(block.data(), std::move(block)).first->first;
  };
  const auto deallocate = [=](void* memory, size_t /*bytes*/) {
    const std::lock_guard lock(blocks->mutex);
    if (blocks->lent.erase(memory) != 1) std::abort();
  };
  options.allocator({allocate, deallocate});
}

cvl::Tensor noise(const cvl::Shape& shape, cvl_device device, cvl_dtype dtype) {
  const cvl::Tensor tensor = cvl::Tensor::empty(dtype, shape);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed)
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const auto byte = uint8_t(random());
    dtype == CVL_FLOAT32 ? void(tensor.data<float>()[i] = float(byte) / 128 - 1)
                         : void(tensor.data<uint8_t>()[i] = byte);
  }
  return tensor.to(device);
}

void Digest::add(const void* data, size_t bytes) {
  value = 31 * value + std::hash<std::string_view>{}({static_cast<const char*>(data), bytes});
}

void Digest::add(const cvl::Tensor& tensor) {
  const cvl::Tensor copy = attempt([&] { return tensor.to(CVL_DEVICE_CPU, kOwnStream); });
  add(copy.data(), copy.count() * cvl_dtype_bits(copy.dtype()) / 8);
}

void Digest::add(const std::vector<cvl::Tensor>& tensors) {
  for (const cvl::Tensor& tensor : tensors) add(tensor);
}

uint64_t digest_of(const std::vector<cvl::Tensor>& tensors) {
  Digest digest;
  digest.add(tensors);
  return digest.value;
}

// Some tests go on using these while the process exits, so they are never destroyed.

const DarknetFiles& detector_files() {
  static const auto& files = *new DarknetFiles{kDetector, darknet_weights(16 * (4 + 27) + 16 * 145 + 7 * 33)};
  return files;
}

const DarknetFiles& heavy_files() {
  static const auto& files = *new DarknetFiles{kHeavy, darknet_weights(192 * 4 + 208 * (1 + 9 * 192) + 10 * 209)};
  return files;
}

const std::string& looping_file() {
  static const auto& file = *new std::string(looping_model());
  return file;
}

cvl::Graph convolutions(const std::string& between) {
  cvl::Graph graph;
  const cvl_value x = graph.input("x", CVL_FLOAT32, {CVL_OPEN, 8, CVL_OPEN, CVL_OPEN});
  cvl_value y =
      graph.add("Conv", {x, graph.constant(noise({8, 8, 3, 3}))}, cvl::Attributes().set_ints("pads", {1, 1, 1, 1}));
  y = graph.add("Relu", {between.empty() ? y : graph.add(between, {y})});
  y = graph.add("Conv", {y, graph.constant(noise({8, 8, 1, 1}))});
  graph.output("y", graph.add("Softmax", {y}));
  return graph;
}

cvl::Operator copying(const std::function<void()>& first) {
  const auto copy = [first](const cvl_attributes*, const auto& inputs, const auto& outputs, cvl_stream stream) {
    first();
    outputs[0].copy_from(inputs[0], stream);
  };
  return {[](const cvl_attributes*, const std::vector<cvl::TensorType>& inputs) { return inputs; }, copy, copy};
}

}  // namespace convlite::faults
