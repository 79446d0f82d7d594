#include "client.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <string>

#include "values.hpp"

namespace convlite::fuzz {
namespace {

constexpr double kMostElements = 1 << 16;

Shape any_strides(Choices& choose, const Shape& shape) {
  std::vector<size_t> order(shape.size());  // Innermost first.
  std::iota(order.rbegin(), order.rend(), 0);
  if (shape.size() == 4 && choose.one_in(3)) order = {1, 3, 2, 0};
  const bool is_odd = !shape.empty() && choose.one_in(4);
  if (is_odd) std::swap(choose.among(order), choose.among(order));
  Shape strides(shape.size());
  int64_t stride = 1;
  for (const size_t axis : order) {
    const int64_t step = is_odd ? choose.among({1, 1, 1, 2, -1, 0}) : 1;
    strides[axis] = stride * step;
    stride *= shape[axis] * std::max<int64_t>(step, 1);
  }
  return strides;
}

/// The refusal of a weights file says how long it must be.
size_t weights_needed() {
  constexpr std::string_view kBeforeSize = "but the cfg needs ";
  const char* found = std::strstr(cvl_last_error(), kBeforeSize.data());  // NOLINT(bugprone-suspicious-stringview-*)
  return found != nullptr ? std::strtoull(found + kBeforeSize.size(), nullptr, 10) : 0;
}

/// A user's allocator, which keeps a GPU's memory as scarce as the host's.
struct Blocks {
  static void* allocate(void* user, size_t bytes, size_t /*alignment*/) {
    const auto size = int64_t(bytes);
    cvl_device device = CVL_DEVICE_CPU;
    if (bytes > kLargestBlock || !succeeds(cvl_device_parse(device_name, &device))) return nullptr;
    const Tensor block = made(cvl_tensor_destroy, cvl_tensor_create, CVL_UINT8, 1, &size, device);
    auto& blocks = *static_cast<Blocks*>(user);
    const std::lock_guard lock(blocks.mutex);
    return block ? blocks.live.emplace(cvl_tensor_data(block.get()), block).first->first : nullptr;
  }

  static void deallocate(void* user, void* memory, size_t /*bytes*/) {
    auto& blocks = *static_cast<Blocks*>(user);
    const std::lock_guard lock(blocks.mutex);
    expect(blocks.live.erase(memory) == 1, "a block is returned once");
  }

  static void release(void* user) {
    const std::unique_ptr<Blocks> blocks(static_cast<Blocks*>(user));
    expect(blocks->live.empty(), "an allocator outlives its blocks");
  }

  static constexpr size_t kLargestBlock = size_t{16} << 20;
  std::mutex mutex;
  std::map<void*, Tensor> live;
};

template <class Task, class Result>
void run_on(const Handle<Task>& task, const std::vector<cvl_tensor*>& pictures,
            cvl_status (*run)(Task*, const cvl_tensor* const*, size_t, Result**, cvl_stream),
            void (*destroy)(Result*)) {
  std::vector<Result*> results(pictures.size());
  if (task) succeeds(run(task.get(), pictures.data(), pictures.size(), results.data(), nullptr));
  std::ranges::for_each(results, destroy);
}

}  // namespace

void expect(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s (the latest error is: %s)\n", promise, cvl_last_error());
  std::abort();
}

bool succeeds(cvl_status status) {
  if (status == CVL_OK) return true;
  expect(status > CVL_OK && status < CVL_INTERNAL_ERROR, "bad input is not an internal error");
  expect(status != CVL_DEVICE_ERROR, "bad input does no harm to the device");
  const std::string_view message = cvl_last_error();
  const auto is_control = [](uint8_t byte) { return (byte < ' ' && byte != '\n') || byte == 0x7F || byte >= 0xF8; };
  expect(!message.empty() && std::ranges::none_of(message, is_control), "a failure has a printable message");
  return false;
}

const std::vector<std::string>& operator_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> listed;
    for (const char* name = nullptr; succeeds(cvl_operator_name(listed.size(), &name)) && name != nullptr;)
      listed.emplace_back(name);
    return listed;
  }();
  return names;
}

cvl_dtype any_dtype(Choices& choose) {
  return choose.among({CVL_FLOAT32, CVL_FLOAT32, CVL_FLOAT16, CVL_BFLOAT16, CVL_FLOAT64, CVL_INT64, CVL_INT32,
                       CVL_INT16, CVL_INT8, CVL_INT4, CVL_UINT64, CVL_UINT32, CVL_UINT16, CVL_UINT8, CVL_UINT4,
                       CVL_BOOL});
}

Shape any_shape(Choices& choose) {
  Shape shape(choose.among({4, 4, 2, 1, 3, 0, 5, 6, 8, 9}));
  for (int64_t& size : shape) size = choose.mostly(shape.size() > 4 ? choose.between(1, 3) : choose.size());
  return shape;
}

Shape shape_of(const Tensor& tensor) {
  const int64_t* sizes = cvl_tensor_shape(tensor.get());
  return {sizes, sizes + cvl_tensor_rank(tensor.get())};
}

bool is_small(const Shape& shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }) && count_of(shape) <= kMostElements;
}

Tensor make_tensor(Choices& choose, cvl_dtype dtype, const Shape& shape) {
  if (!is_small(shape)) return nullptr;
  const auto rank = int32_t(shape.size());
  const int64_t element = cvl_dtype_bits(dtype) / 8;
  if (element == 0 || count_of(shape) == 0) {
    Tensor tensor = made(cvl_tensor_destroy, cvl_tensor_create, dtype, rank, shape.data(), CVL_DEVICE_CPU);
    if (tensor) succeeds(cvl_tensor_fill(tensor.get(), 1, nullptr));
    return tensor;
  }
  const Shape strides = any_strides(choose, shape);
  int64_t before = choose.one_in(8) ? 1 : 0;  // Which leaves it unaligned for vectors.
  int64_t after = 1;
  for (int axis = 0; axis < rank; ++axis)
    (strides[axis] < 0 ? before : after) += (shape[axis] - 1) * std::abs(strides[axis]);
  const std::string values = make_values(choose, dtype, before + after);
  auto* memory = static_cast<char*>(std::malloc(values.size()));
  values.copy(memory, values.size());
  Tensor tensor = made(cvl_tensor_destroy, cvl_tensor_wrap, dtype, rank, shape.data(), strides.data(), CVL_DEVICE_CPU,
                       memory + before * element, after * element, std::free, memory);
  if (!tensor) std::free(memory);
  return tensor;
}

Tensor make_input(Choices& choose, const cvl_port* port) {
  const int64_t* sizes = cvl_port_shape(port);
  Shape shape = sizes != nullptr ? Shape(sizes, sizes + cvl_port_rank(port)) : any_shape(choose);
  std::ranges::replace(shape, CVL_OPEN, choose.one_in(8) ? choose.size() : choose.between(1, 2));
  return make_tensor(choose, cvl_port_dtype(port), shape);
}

void read_all(const Tensor& tensor) {
  const Shape shape = shape_of(tensor);
  if (!tensor || !is_small(shape)) return;
  const Tensor copy = made(cvl_tensor_destroy, cvl_tensor_create, cvl_tensor_dtype(tensor.get()), int32_t(shape.size()),
                           shape.data(), CVL_DEVICE_CPU);
  if (copy) expect(succeeds(cvl_tensor_copy(tensor.get(), copy.get(), nullptr)), "any tensor can be copied");
}

std::vector<cvl_tensor*> pointers_to(const std::vector<Tensor>& tensors) {
  std::vector<cvl_tensor*> pointers;
  for (const Tensor& tensor : tensors) pointers.push_back(tensor.get());
  return pointers;
}

Handle<cvl_options> make_options(Choices& choose) {
#ifdef __x86_64__
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  setenv("CONVLITE_CPU", choose.among({"", "", "", "avx512bf16", "avx512vnni", "avx512", "avx2", "ssse3"}), 1);
#endif
  Handle<cvl_options> options = made(cvl_options_destroy, cvl_options_create);
  cvl_options_set_device(options.get(), device_name);
  if (choose.one_in(8) || device_name != std::string_view("cpu"))
    cvl_options_set_allocator(options.get(), Blocks::allocate, Blocks::deallocate, Blocks::release, new Blocks);
  cvl_options_set_precision(options.get(), choose.among<cvl_dtype>({0, 0, 0, CVL_FLOAT32, CVL_FLOAT16, CVL_BFLOAT16}));
  cvl_options_set_threads(options.get(), choose.one_in(8) ? 3 : 1);
  return options;
}

Handle<cvl_model> load(std::string_view file, Choices& choose) {
  const Handle<cvl_options> options = make_options(choose);
  const auto load_with = [&](std::string_view weights) {
    return made(cvl_model_destroy, cvl_model_load_memory, file.data(), file.size(), weights.data(), weights.size(),
                options.get());
  };
  if (file.starts_with('\x08')) return load_with({});
  // The version decides the header's length, and whether matrices are transposed.
  const int32_t version[] = {choose.among({0, 0, 0, 1001, INT32_MIN}), choose.among({2, 2, 1})};
  std::string weights(reinterpret_cast<const char*>(version), sizeof version);
  expect(!load_with(weights), "a weights file without a whole header is refused");
  const size_t needed = weights_needed();
  if (needed < weights.size() || double(needed) > 4 * kMostElements) return nullptr;
  return load_with(weights + make_values(choose, CVL_FLOAT32, int64_t(needed - weights.size()) / 4));
}

std::vector<Tensor> run_model(const cvl_model* model, Choices& choose) {
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < cvl_model_input_count(model); ++i)
    inputs.push_back(make_input(choose, cvl_model_input(model, i)));
  const auto run = [&](std::vector<cvl_tensor*>& outputs) {
    return succeeds(
        cvl_model_run(model, pointers_to(inputs).data(), inputs.size(), outputs.data(), outputs.size(), nullptr));
  };
  std::vector<cvl_tensor*> handles(cvl_model_output_count(model));
  if (!run(handles)) return {};
  std::vector<Tensor> outputs;
  for (cvl_tensor* handle : handles) read_all(outputs.emplace_back(handle, cvl_tensor_destroy));
  if (choose.one_in(4)) {
    std::vector<Tensor> given;
    for (const Tensor& output : outputs)
      given.push_back(make_tensor(choose, cvl_tensor_dtype(output.get()), shape_of(output)));
    handles = pointers_to(given);
    if (std::ranges::count(handles, nullptr) == 0) run(handles);
  }
  return outputs;
}

void run_task(const cvl_model* model, const cvl_settings* settings, Choices& choose) {
  std::vector<Tensor> held(choose.between(1, 2));
  for (Tensor& picture : held)
    picture = make_tensor(choose, CVL_UINT8, {choose.size(), choose.size(), choose.mostly(choose.among({3, 1, 4}))});
  const std::vector<cvl_tensor*> pictures = pointers_to(held);
  switch (choose.below(5)) {
    case 0:
      return run_on(made(cvl_classifier_destroy, cvl_classifier_create, model, settings), pictures, cvl_classifier_run,
                    cvl_predictions_destroy);
    case 1:
      return run_on(made(cvl_segmenter_destroy, cvl_segmenter_create, model, settings), pictures, cvl_segmenter_run,
                    cvl_tensor_destroy);
    case 2:
      return run_on(made(cvl_preprocessor_destroy, cvl_preprocessor_create, model, settings), pictures,
                    cvl_preprocessor_run, cvl_tensor_destroy);
    default:
      return run_on(made(cvl_detector_destroy, cvl_detector_create, model, settings), pictures, cvl_detector_run,
                    cvl_detections_destroy);
  }
}

}  // namespace convlite::fuzz
