// convlite for C++17: owning classes over convlite.h, whose comments give each call's contract. Failures are thrown
// as `cvl::Error`. `get()` gives the handle, for the C functions that have no method here.
#ifndef CONVLITE_HPP_
#define CONVLITE_HPP_

#include <convlite.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace cvl {

class Error : public std::runtime_error {
 public:
  Error(cvl_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  cvl_status status() const noexcept { return status_; }

 private:
  cvl_status status_;
};

inline void check(cvl_status status) {
  if (status != CVL_OK) throw Error(status, cvl_last_error());
}

/// What a C function writes to its last parameter.
template <class Result, class Function, class... Arguments>
Result result_of(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

/// Calls `body` for a C callback, and turns an exception into the status to return.
template <class Body>
cvl_status status_of(Body body) noexcept {
  try {
    body();
    return CVL_OK;
  } catch (const Error& error) {
    return cvl_set_last_error(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return cvl_set_last_error(CVL_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return cvl_set_last_error(CVL_INTERNAL_ERROR, error.what());
  } catch (...) {
    return cvl_set_last_error(CVL_INTERNAL_ERROR, "a callback threw an exception");
  }
}

/// Gives the library `state` as a callback's `user`, through `give(release, user)`.
template <class State, class Give>
void hand_over(State state, Give give) {
  auto owned = std::make_unique<State>(std::move(state));
  check(give([](void* user) { delete static_cast<State*>(user); }, owned.get()));
  static_cast<void>(owned.release());  // NOLINT(bugprone-unused-return-value)
}

/// Owns a C handle, or nothing.
template <class T, void (*kDestroy)(T*)>
class Handle {
 public:
  Handle() = default;
  explicit Handle(T* handle) noexcept : handle_(handle) {}

  T* get() noexcept { return handle_.get(); }
  const T* get() const noexcept { return handle_.get(); }
  T* release() noexcept { return handle_.release(); }
  explicit operator bool() const noexcept { return handle_ != nullptr; }

 private:
  struct Destroy {
    void operator()(T* handle) const noexcept { kDestroy(handle); }
  };
  std::unique_ptr<T, Destroy> handle_;
};

using Shape = std::vector<int64_t>;

inline int32_t rank_of(const Shape& shape) { return static_cast<int32_t>(shape.size()); }

inline std::vector<cvl_device> devices() {
  std::vector<cvl_device> all(cvl_device_count());
  for (size_t i = 0; i < all.size(); ++i) check(cvl_device_at(i, &all[i]));
  return all;
}

inline cvl_device parse_device(const std::string& text) {
  return result_of<cvl_device>(cvl_device_parse, text.c_str());
}

/// As "cpu" or "cuda:0".
inline std::string device_name(cvl_device device) {
  return device == CVL_DEVICE_CPU ? "cpu" : "cuda:" + std::to_string(device - CVL_DEVICE_CUDA);
}

class Tensor : public Handle<cvl_tensor, cvl_tensor_destroy> {
 public:
  using Handle::Handle;

  static Tensor empty(cvl_dtype dtype, const Shape& shape, cvl_device device = CVL_DEVICE_CPU) {
    return make(cvl_tensor_create, dtype, rank_of(shape), shape.data(), device);
  }
  static Tensor pinned(cvl_dtype dtype, const Shape& shape, cvl_device device) {
    return make(cvl_tensor_create_pinned, dtype, rank_of(shape), shape.data(), device);
  }
  /// Borrows `data`. No strides mean row-major.
  static Tensor wrap(cvl_dtype dtype, const Shape& shape, void* data, size_t bytes, cvl_device device = CVL_DEVICE_CPU,
                     const Shape& strides = {}) {
    if (!strides.empty() && strides.size() != shape.size()) {
      throw Error(CVL_INVALID_ARGUMENT, "the strides and the shape differ in length");
    }
    return make(cvl_tensor_wrap, dtype, rank_of(shape), shape.data(), strides.empty() ? nullptr : strides.data(),
                device, data, bytes, nullptr, nullptr);
  }
  /// The tensor that a C function writes to its last parameter.
  template <class Function, class... Arguments>
  static Tensor make(Function function, Arguments... arguments) {
    return Tensor(result_of<cvl_tensor*>(function, arguments...));
  }

  cvl_dtype dtype() const { return cvl_tensor_dtype(get()); }
  int32_t rank() const { return cvl_tensor_rank(get()); }
  Shape shape() const { return {cvl_tensor_shape(get()), cvl_tensor_shape(get()) + rank()}; }
  Shape strides() const { return {cvl_tensor_strides(get()), cvl_tensor_strides(get()) + rank()}; }
  int64_t count() const { return cvl_tensor_count(get()); }
  bool is_contiguous() const { return cvl_tensor_is_contiguous(get()) != 0; }
  cvl_device device() const { return cvl_tensor_device(get()); }
  template <class T = void>
  T* data() const {
    return static_cast<T*>(cvl_tensor_data(get()));
  }

  Tensor share() const { return make(cvl_tensor_share, get()); }
  Tensor slice(int32_t axis, int64_t start, int64_t count, int64_t step = 1) const {
    return make(cvl_tensor_slice, get(), axis, start, count, step);
  }
  Tensor reshape(const Shape& shape) const { return make(cvl_tensor_reshape, get(), rank_of(shape), shape.data()); }
  Tensor transpose(const Shape& order) const { return make(cvl_tensor_transpose, get(), rank_of(order), order.data()); }

  void copy_from(const Tensor& source, cvl_stream stream = nullptr) const {
    check(cvl_tensor_copy(source.get(), get(), stream));
  }
  /// A row-major copy.
  Tensor to(cvl_device device, cvl_stream stream = nullptr) const {
    Tensor copy = empty(dtype(), shape(), device);
    copy.copy_from(*this, stream);
    return copy;
  }
  void fill(double value, cvl_stream stream = nullptr) const { check(cvl_tensor_fill(get(), value, stream)); }
};

/// Tensors that one call borrows, as in `model.run({a, b})`.
class TensorList {
 public:
  TensorList(std::initializer_list<std::reference_wrapper<const Tensor>> tensors) {
    for (const Tensor& tensor : tensors) handles_.push_back(tensor.get());
  }
  TensorList(const std::vector<Tensor>& tensors) {  // NOLINT(google-explicit-constructor)
    for (const Tensor& tensor : tensors) handles_.push_back(tensor.get());
  }
  const cvl_tensor* const* data() const { return handles_.data(); }
  size_t size() const { return handles_.size(); }

 private:
  std::vector<const cvl_tensor*> handles_;
};

class Options : public Handle<cvl_options, cvl_options_destroy> {
 public:
  Options() : Handle(result_of<cvl_options*>(cvl_options_create)) {}

  Options& device(const std::string& name) { return set(cvl_options_set_device(get(), name.c_str())); }
  Options& precision(cvl_dtype dtype) { return set(cvl_options_set_precision(get(), dtype)); }
  Options& threads(int32_t count) { return set(cvl_options_set_threads(get(), count)); }
  Options& affinity(const std::vector<int32_t>& cores) {
    return set(cvl_options_set_affinity(get(), cores.data(), cores.size()));
  }

  struct Allocator {
    std::function<void*(size_t bytes, size_t alignment)> allocate;
    std::function<void(void* memory, size_t bytes)> deallocate;
  };
  Options& allocator(Allocator functions) {
    const cvl_allocate_fn allocate = [](void* user, size_t bytes, size_t alignment) {
      void* memory = nullptr;
      status_of([&] { memory = static_cast<Allocator*>(user)->allocate(bytes, alignment); });
      return memory;
    };
    const cvl_deallocate_fn deallocate = [](void* user, void* memory, size_t bytes) {
      status_of([&] { static_cast<Allocator*>(user)->deallocate(memory, bytes); });
    };
    hand_over(std::move(functions), [&](cvl_release_fn release, void* user) {
      return cvl_options_set_allocator(get(), allocate, deallocate, release, user);
    });
    return *this;
  }

  using Log = std::function<void(cvl_log_level level, const char* message)>;
  Options& log(Log function) {
    const cvl_log_fn call = [](void* user, cvl_log_level level, const char* message) {
      status_of([&] { (*static_cast<Log*>(user))(level, message); });
    };
    hand_over(std::move(function),
              [&](cvl_release_fn release, void* user) { return cvl_options_set_log(get(), call, release, user); });
    return *this;
  }

 private:
  Options& set(cvl_status status) {
    check(status);
    return *this;
  }
};

struct Port {
  std::string name;
  cvl_dtype dtype;
  std::optional<Shape> shape;  ///< None where the rank is open.

  explicit Port(const cvl_port* port) : name(cvl_port_name(port)), dtype(cvl_port_dtype(port)) {
    if (const int64_t* sizes = cvl_port_shape(port)) shape.emplace(sizes, sizes + cvl_port_rank(port));
  }
};

class Model : public Handle<cvl_model, cvl_model_destroy> {
 public:
  using Handle::Handle;

  static Model load(const std::string& path, const Options& options = {}, const char* weights_path = nullptr) {
    return Model(result_of<cvl_model*>(cvl_model_load, path.c_str(), weights_path, options.get()));
  }
  static Model load_memory(std::string_view data, const Options& options = {}, std::string_view weights = {}) {
    return Model(result_of<cvl_model*>(cvl_model_load_memory, data.data(), data.size(), weights.data(), weights.size(),
                                       options.get()));
  }

  cvl_device device() const { return cvl_model_device(get()); }
  std::vector<Port> inputs() const { return ports(cvl_model_input); }
  std::vector<Port> outputs() const { return ports(cvl_model_output); }
  size_t find_input(const std::string& name) const {
    return result_of<size_t>(cvl_model_find_input, get(), name.c_str());
  }
  size_t find_output(const std::string& name) const {
    return result_of<size_t>(cvl_model_find_output, get(), name.c_str());
  }

  std::vector<Tensor> run(const TensorList& inputs, cvl_stream stream = nullptr) const {
    std::vector<cvl_tensor*> handles(cvl_model_output_count(get()));
    std::vector<Tensor> outputs;
    outputs.reserve(handles.size());
    check(cvl_model_run(get(), inputs.data(), inputs.size(), handles.data(), handles.size(), stream));
    for (cvl_tensor* handle : handles) outputs.emplace_back(handle);
    return outputs;
  }
  void run_into(const TensorList& inputs, const TensorList& outputs, cvl_stream stream = nullptr) const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs.data()[i] == nullptr) throw Error(CVL_INVALID_ARGUMENT, "an output holds no tensor");
    }
    // Entries that are not null are left as they are.
    auto** handles = const_cast<cvl_tensor**>(outputs.data());
    check(cvl_model_run(get(), inputs.data(), inputs.size(), handles, outputs.size(), stream));
  }

 private:
  std::vector<Port> ports(const cvl_port* (*port_at)(const cvl_model*, size_t)) const {
    std::vector<Port> all;
    while (const cvl_port* port = port_at(get(), all.size())) all.emplace_back(port);
    return all;
  }
};

class Settings : public Handle<cvl_settings, cvl_settings_destroy> {
 public:
  Settings() : Handle(result_of<cvl_settings*>(cvl_settings_create)) {}

  Settings& set(const std::string& key, const std::string& value) {
    check(cvl_settings_set(get(), key.c_str(), value.c_str()));
    return *this;
  }
};

/// One picture's results, as a range.
template <class T, auto kDestroy, auto kData, auto kCount>
class Results : public Handle<T, kDestroy> {
 public:
  using Handle<T, kDestroy>::Handle;

  size_t size() const { return kCount(this->get()); }
  auto begin() const { return kData(this->get()); }
  auto end() const { return begin() + size(); }
};
using Predictions = Results<cvl_predictions, cvl_predictions_destroy, cvl_predictions_data, cvl_predictions_count>;
using Detections = Results<cvl_detections, cvl_detections_destroy, cvl_detections_data, cvl_detections_count>;

template <class T, class Result, auto kCreate, auto kDestroy, auto kClassName, auto kRun>
class Task : public Handle<T, kDestroy> {
 public:
  explicit Task(const Model& model, const Settings& settings = {})
      : Handle<T, kDestroy>(result_of<T*>(kCreate, model.get(), settings.get())) {}

  std::vector<std::string> class_names() const {
    std::vector<std::string> names;
    while (const char* name = kClassName(this->get(), names.size())) names.emplace_back(name);
    return names;
  }
  std::vector<Result> run(const TensorList& pictures, cvl_stream stream = nullptr) {
    std::vector<Result> results(pictures.size());
    std::vector<decltype(results[0].release())> handles(pictures.size());
    check(kRun(this->get(), pictures.data(), pictures.size(), handles.data(), stream));
    for (size_t i = 0; i < handles.size(); ++i) results[i] = Result(handles[i]);
    return results;
  }
};
using Classifier = Task<cvl_classifier, Predictions, cvl_classifier_create, cvl_classifier_destroy,
                        cvl_classifier_class_name, cvl_classifier_run>;
using Detector = Task<cvl_detector, Detections, cvl_detector_create, cvl_detector_destroy, cvl_detector_class_name,
                      cvl_detector_run>;
using Segmenter = Task<cvl_segmenter, Tensor, cvl_segmenter_create, cvl_segmenter_destroy, cvl_segmenter_class_name,
                       cvl_segmenter_run>;
/// It has no classes, and so no `class_names`.
using Preprocessor =
    Task<cvl_preprocessor, Tensor, cvl_preprocessor_create, cvl_preprocessor_destroy, nullptr, cvl_preprocessor_run>;

class Context : public Handle<cvl_context, cvl_context_destroy> {
 public:
  explicit Context(const Model& model) : Handle(result_of<cvl_context*>(cvl_context_create, model.get())) {}

  void set_stream(cvl_stream stream) { check(cvl_context_set_stream(get(), stream)); }
  void share_arena(Context& other) { check(cvl_context_share_arena(get(), other.get())); }

  /// A default-constructed tensor unbinds.
  void bind_input(size_t index, const Tensor& tensor) { check(cvl_context_bind_input(get(), index, tensor.get())); }
  void bind_output(size_t index, const Tensor& tensor) { check(cvl_context_bind_output(get(), index, tensor.get())); }
  void bind_batch(size_t index, const TensorList& parts) {
    check(cvl_context_bind_batch(get(), index, parts.data(), parts.size()));
  }

  void run() { check(cvl_context_run(get())); }
  Tensor output(size_t index) { return Tensor::make(cvl_context_output, get(), index); }

  /// Gets null on success.
  using Completion = std::function<void(const Error* failure)>;
  void run_async(Completion completion = {}) {
    struct Pending {
      Completion completion;
      Error failure;  // Made beforehand, since there may be no memory for one when it is needed.
    };
    const cvl_completion_fn call = [](void* user, cvl_status status, const char* message) {
      const std::unique_ptr<Pending> pending(static_cast<Pending*>(user));
      if (status != CVL_OK) status_of([&] { pending->failure = Error(status, message); });
      if (pending->completion) status_of([&] { pending->completion(status == CVL_OK ? nullptr : &pending->failure); });
    };
    hand_over(Pending{std::move(completion), Error(CVL_OUT_OF_MEMORY, "out of host memory")},
              [&](cvl_release_fn, void* user) { return cvl_context_run_async(get(), call, user); });
  }
  void wait() { check(cvl_context_wait(get())); }

  struct Step {
    std::string layer;
    std::string kernel;
    std::string detail;
    double microseconds;  ///< In a profile.
    Tensor output;        ///< In a dump.
    double arithmetic_microseconds;
    double memory_microseconds;
  };
  std::vector<Step> profile() { return steps(cvl_context_profile); }
  std::vector<Step> dump() { return steps(cvl_context_dump); }

 private:
  std::vector<Step> steps(cvl_status (*run_steps)(cvl_context*, cvl_step_fn, void*)) {
    const cvl_step_fn collect = [](void* user, const cvl_step* step) {
      return status_of([&] {
        Tensor output = step->output != nullptr ? Tensor::make(cvl_tensor_share, step->output) : Tensor();
        static_cast<std::vector<Step>*>(user)->push_back({step->layer, step->kernel, step->detail, step->microseconds,
                                                          std::move(output), step->arithmetic_microseconds,
                                                          step->memory_microseconds});
      });
    };
    std::vector<Step> all;
    check(run_steps(get(), collect, &all));
    return all;
  }
};

class Attributes : public Handle<cvl_attributes, cvl_attributes_destroy> {
 public:
  Attributes() : Handle(result_of<cvl_attributes*>(cvl_attributes_create)) {}

  Attributes& set_int(const char* name, int64_t value) { return set(cvl_attributes_set_int(get(), name, value)); }
  Attributes& set_ints(const char* name, const std::vector<int64_t>& values) {
    return set(cvl_attributes_set_ints(get(), name, values.data(), values.size()));
  }
  Attributes& set_float(const char* name, double value) { return set(cvl_attributes_set_float(get(), name, value)); }
  Attributes& set_floats(const char* name, const std::vector<double>& values) {
    return set(cvl_attributes_set_floats(get(), name, values.data(), values.size()));
  }
  Attributes& set_string(const char* name, const std::string& value) {
    return set(cvl_attributes_set_string(get(), name, value.c_str()));
  }
  Attributes& set_tensor(const char* name, const Tensor& value) {
    return set(cvl_attributes_set_tensor(get(), name, value.get()));
  }

 private:
  Attributes& set(cvl_status status) {
    check(status);
    return *this;
  }
};

class Graph : public Handle<cvl_graph, cvl_graph_destroy> {
 public:
  Graph() : Handle(result_of<cvl_graph*>(cvl_graph_create)) {}

  cvl_value input(const std::string& name, cvl_dtype dtype, const Shape& shape) {
    return result_of<cvl_value>(cvl_graph_add_input, get(), name.c_str(), dtype, rank_of(shape), shape.data());
  }
  cvl_value constant(const Tensor& tensor) { return result_of<cvl_value>(cvl_graph_add_constant, get(), tensor.get()); }
  std::vector<cvl_value> add_many(const std::string& op, const std::vector<cvl_value>& inputs, size_t output_count,
                                  const Attributes& attributes = {}, const std::string& name = {}) {
    std::vector<cvl_value> outputs(output_count);
    check(cvl_graph_add_layer(get(), op.c_str(), name.c_str(), attributes.get(), inputs.data(), inputs.size(),
                              outputs.data(), outputs.size()));
    return outputs;
  }
  cvl_value add(const std::string& op, const std::vector<cvl_value>& inputs, const Attributes& attributes = {},
                const std::string& name = {}) {
    return add_many(op, inputs, 1, attributes, name)[0];
  }
  void output(const std::string& name, cvl_value value) { check(cvl_graph_add_output(get(), name.c_str(), value)); }
  Model build(const Options& options = {}) const {
    return Model(result_of<cvl_model*>(cvl_graph_build, get(), options.get()));
  }
};

struct TensorType {
  cvl_dtype dtype = 0;  ///< 0 for an input that is left out.
  Shape shape;
};

/// A custom operator. The functions may throw.
struct Operator {
  using ShapeRule =
      std::function<std::vector<TensorType>(const cvl_attributes*, const std::vector<TensorType>& inputs)>;
  using Compute = std::function<void(const cvl_attributes*, const std::vector<Tensor>& inputs,
                                     const std::vector<Tensor>& outputs, cvl_stream stream)>;
  ShapeRule shape_rule;
  Compute cpu = {};
  Compute cuda = {};
};

namespace detail {

inline cvl_status infer(void* user, const cvl_attributes* attributes, const cvl_tensor_type* inputs, size_t input_count,
                        cvl_tensor_type* outputs, size_t output_count) {
  return status_of([&] {
    std::vector<TensorType> given(input_count);
    for (size_t i = 0; i < input_count; ++i) {
      given[i] = {inputs[i].dtype, Shape(inputs[i].shape, inputs[i].shape + inputs[i].rank)};
    }
    const std::vector<TensorType> results = static_cast<Operator*>(user)->shape_rule(attributes, given);
    if (results.size() != output_count) {
      throw Error(CVL_INVALID_ARGUMENT, "the shape rule gives " + std::to_string(results.size()) +
                                            " outputs, but the layer has " + std::to_string(output_count));
    }
    for (size_t i = 0; i < output_count; ++i) {
      const Shape& shape = results[i].shape;
      outputs[i] = {results[i].dtype, rank_of(shape), {}};
      std::copy_n(shape.begin(), std::min<size_t>(shape.size(), CVL_MAX_RANK), outputs[i].shape);
    }
  });
}

template <Operator::Compute Operator::* kFunction>
cvl_status compute(void* user, const cvl_attributes* attributes, const cvl_tensor* const* inputs, size_t input_count,
                   const cvl_tensor* const* outputs, size_t output_count, cvl_stream stream) {
  const auto share = [](const cvl_tensor* const* handles, size_t count) {
    std::vector<Tensor> tensors(count);
    for (size_t i = 0; i < count; ++i) {
      if (handles[i] != nullptr) tensors[i] = Tensor::make(cvl_tensor_share, handles[i]);
    }
    return tensors;
  };
  return status_of([&] {
    (static_cast<Operator*>(user)->*kFunction)(attributes, share(inputs, input_count), share(outputs, output_count),
                                               stream);
  });
}

}  // namespace detail

inline void register_operator(const std::string& name, Operator op) {
  cvl_operator definition{};
  definition.struct_size = sizeof definition;
  if (op.shape_rule) definition.shape_rule = detail::infer;
  if (op.cpu) definition.cpu = detail::compute<&Operator::cpu>;
  if (op.cuda) definition.cuda = detail::compute<&Operator::cuda>;
  hand_over(std::move(op), [&](cvl_release_fn release, void* user) {
    definition.release = release;
    definition.user = user;
    return cvl_operator_register(name.c_str(), &definition);
  });
}

inline void unregister_operator(const std::string& name) { check(cvl_operator_unregister(name.c_str())); }

}  // namespace cvl

#endif
