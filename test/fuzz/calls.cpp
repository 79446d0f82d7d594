// Plays a script of C calls on a few handles, which are made, used and destroyed in any order.
// An input is a model's file, then a marker, then the script.
#include <array>
#include <cstdlib>

#include "kernel_calls.hpp"
#include "target.hpp"
#include "task_calls.hpp"

namespace convlite::fuzz {
namespace {

constexpr std::string_view kMarker = "\n#calls ";
constexpr int kMostCalls = 24;

struct Input {
  explicit Input(std::string_view input) : file(input.substr(0, input.rfind(kMarker))) {
    if (file.size() < input.size()) script = input.substr(file.size() + kMarker.size());
  }

  std::string_view file;
  std::string_view script;
};

cvl_status visit_step(void* user, const cvl_step* step) {
  expect(step->layer != nullptr && step->kernel != nullptr && step->detail != nullptr, "a step has its texts");
  if (step->output != nullptr) read_all(made(cvl_tensor_destroy, cvl_tensor_share, step->output));
  return static_cast<Choices*>(user)->one_in(16) ? cvl_set_last_error(CVL_IO_ERROR, "\x1B[2J") : CVL_OK;
}

/// A custom operator that copies its first input.
cvl_operator copying_operator() {
  const auto shape_rule = [](void*, const cvl_attributes*, const cvl_tensor_type* inputs, size_t input_count,
                             cvl_tensor_type* outputs, size_t) -> cvl_status {
    if (input_count > 0) outputs[0] = inputs[0];
    return CVL_OK;
  };
  const auto compute = [](void*, const cvl_attributes*, const cvl_tensor* const* inputs, size_t,
                          const cvl_tensor* const* outputs, size_t,
                          cvl_stream stream) { return cvl_tensor_copy(inputs[0], outputs[0], stream); };
  return {sizeof(cvl_operator), std::malloc(1), std::free, shape_rule, compute, nullptr};
}

class Player {
 public:
  explicit Player(const Input& input) : file_(input.file), choose_(input.script) {}

  bool play() {
    using P = Player;
    for (int call = 0; call < kMostCalls && !choose_.is_spent(); ++call) {
      (this->*choose_.among({&P::kernel, &P::kernel, &P::kernel, &P::create_tensor, &P::view_tensor, &P::write_tensor,
                             &P::load_model, &P::build_model, &P::build_model, &P::use_model, &P::use_task, &P::bind,
                             &P::run_context, &P::destroy}))();
    }
    return has_result_;
  }

 private:
  cvl_tensor* any_tensor() { return choose_.among(tensors_).get(); }
  cvl_model* any_model() { return models_[choose_.one_in(8) ? 1 : 0].get(); }
  cvl_context* any_context() { return contexts_[choose_.one_in(8) ? 1 : 0].get(); }

  void keep(const Tensor& tensor) {
    read_all(tensor);
    if (tensor && is_small(shape_of(tensor))) choose_.among(tensors_) = tensor;
  }

  void keep(const Handle<cvl_model>& model) {
    if (!model) return;
    models_ = {model, models_[0]};
    contexts_ = {made(cvl_context_destroy, cvl_context_create, model.get()), contexts_[0]};
    bind_inputs();
  }

  void kernel() {
    const Tensor result = call_kernel(choose_, tensors_);
    has_result_ = has_result_ || result;
    keep(result);
  }

  void create_tensor() {
    const auto dtype = cvl_dtype(choose_.mostly(any_dtype(choose_)));
    const Shape shape = any_shape(choose_);
    if (choose_.one_in(2)) return keep(make_tensor(choose_, dtype, shape));
    // Strides may be anything, but that negative ones must stay in the caller's memory.
    constexpr size_t kBytes = 4096;
    Shape strides(shape.size());
    for (int64_t& stride : strides) stride = std::max<int64_t>(choose_.integer(), 0);
    auto* memory = static_cast<char*>(std::calloc(kBytes, 1));
    const size_t offset = choose_.among({0, 0, 8, 1});
    const Tensor tensor = made(cvl_tensor_destroy, cvl_tensor_wrap, dtype, int32_t(shape.size()), shape.data(),
                               strides.data(), CVL_DEVICE_CPU, memory + offset, kBytes - offset, std::free, memory);
    tensor ? keep(tensor) : std::free(memory);
  }

  void view_tensor() {
    const cvl_tensor* whole = any_tensor();
    Shape numbers(choose_.one_in(2) ? choose_.below(CVL_MAX_RANK + 2) : cvl_tensor_rank(whole));
    for (int64_t& number : numbers) number = choose_.one_in(4) ? choose_.integer() : choose_.between(-1, 3);
    if (choose_.one_in(2)) {
      const auto view = choose_.among({cvl_tensor_reshape, cvl_tensor_transpose});
      return keep(made(cvl_tensor_destroy, view, whole, int32_t(numbers.size()), numbers.data()));
    }
    numbers.resize(4, 1);
    keep(made(cvl_tensor_destroy, cvl_tensor_slice, whole, int32_t(numbers[0]), numbers[1], numbers[2], numbers[3]));
  }

  void write_tensor() {
    const Tensor to = choose_.among(tensors_);
    const Tensor from = make_tensor(choose_, cvl_dtype(choose_.mostly(cvl_tensor_dtype(to.get()))), shape_of(to));
    succeeds(choose_.one_in(2) ? cvl_tensor_copy(from.get(), to.get(), nullptr)
                               : cvl_tensor_fill(to.get(), choose_.real(), nullptr));
  }

  void load_model() { keep(load(file_, choose_)); }

  Handle<cvl_attributes> any_attributes() {
    Handle<cvl_attributes> attributes = made(cvl_attributes_destroy, cvl_attributes_create);
    while (choose_.one_in(3)) {
      const char* name = choose_.among({"axis", "axes", "alpha", "to", "perm", "keepdims", "value", "mode", "group",
                                        "kernel_shape", "strides", "pads", "dilations", "blocksize", "size"});
      const Shape integers = {choose_.integer(), choose_.integer(), choose_.integer(), choose_.integer()};
      const double real = choose_.real();
      const size_t kind = choose_.below(8);
      succeeds(kind < 3    ? cvl_attributes_set_int(attributes.get(), name, integers[0])
               : kind < 5  ? cvl_attributes_set_ints(attributes.get(), name, integers.data(), choose_.below(5))
               : kind == 5 ? cvl_attributes_set_float(attributes.get(), name, real)
               : kind == 6
                   ? cvl_attributes_set_string(attributes.get(), name, choose_.among({"linear", "edge", "\xFF"}))
                   : cvl_attributes_set_tensor(attributes.get(), name, any_tensor()));
      read_all(made(cvl_tensor_destroy, cvl_attributes_get_tensor, attributes.get(), name));
    }
    return attributes;
  }

  void add_layer(cvl_graph* graph, std::vector<cvl_value>& values) {
    const std::string name = choose_.among(operator_names());
    const bool is_custom = choose_.one_in(16);
    const cvl_operator custom = is_custom ? copying_operator() : cvl_operator{};
    expect(succeeds(cvl_operator_register(name.c_str(), &custom)) == is_custom, "only a whole operator registers");
    std::vector<cvl_value> inputs(choose_.among({1, 1, 1, 2, 2, 3, 0}));
    for (cvl_value& input : inputs) input = cvl_value(choose_.mostly(choose_.among(values)));
    std::vector<cvl_value> outputs(choose_.mostly(1) & 3);
    if (succeeds(cvl_graph_add_layer(graph, name.c_str(), nullptr, any_attributes().get(), inputs.data(), inputs.size(),
                                     outputs.data(), outputs.size()))) {
      values.insert(values.end(), outputs.begin(), outputs.end());
    }
    if (is_custom) succeeds(cvl_operator_unregister(name.c_str()));
  }

  void build_model() {
    const Handle<cvl_graph> graph = made(cvl_graph_destroy, cvl_graph_create);
    const Shape shape = any_shape(choose_);
    const cvl_dtype dtype = choose_.one_in(3) ? any_dtype(choose_) : CVL_FLOAT32;
    std::vector<cvl_value> values(1, CVL_NO_VALUE);
    succeeds(cvl_graph_add_input(graph.get(), "x", dtype, int32_t(shape.size()), shape.data(), values.data()));
    for (int64_t layers = choose_.between(1, 3); layers > 0; --layers) {
      if (choose_.one_in(3)) {
        const bool is_list = choose_.one_in(2);
        const Tensor constant =
            make_tensor(choose_, is_list ? CVL_INT64 : dtype, is_list ? Shape{choose_.size()} : shape);
        succeeds(cvl_graph_add_constant(graph.get(), constant.get(), &values.emplace_back(CVL_NO_VALUE)));
      }
      add_layer(graph.get(), values);
    }
    succeeds(cvl_graph_add_output(graph.get(), "y", cvl_value(choose_.mostly(values.back()))));
    keep(made(cvl_model_destroy, cvl_graph_build, graph.get(), make_options(choose_).get()));
    use_model();
  }

  void use_model() {
    const cvl_model* model = any_model();
    const size_t use = choose_.below(8);
    if (use == 7) return keep(made(cvl_tensor_destroy, cvl_model_to_onnx, model));
    if (use == 6) {
      const Tensor held = make_input(choose_, cvl_model_input(model, 0));
      const cvl_tensor* input = choose_.one_in(4) ? any_tensor() : held.get();
      made(cvl_comparison_destroy, cvl_model_compare, model, &input, 1, choose_.real());
      return;
    }
    for (const Tensor& output : run_model(model, choose_)) {
      has_result_ = true;
      keep(output);
    }
  }

  void use_task() {
    if (choose_.one_in(2)) return run_stand_in(choose_);
    const Handle<cvl_settings> settings = any_settings(choose_, cvl_preset_name(choose_.below(20)));
    run_task(any_model(), settings.get(), choose_);
  }

  void bind_inputs() {
    const cvl_model* model = models_[0].get();
    for (size_t i = 0; i < cvl_model_input_count(model); ++i)
      succeeds(cvl_context_bind_input(contexts_[0].get(), i, make_input(choose_, cvl_model_input(model, i)).get()));
  }

  void bind() {
    cvl_context* context = any_context();
    const auto index = size_t(choose_.mostly(0));
    const Tensor fitting = make_input(choose_, cvl_model_input(models_[0].get(), index));
    const std::array<const cvl_tensor*, 2> parts{fitting.get(), choose_.one_in(2) ? any_tensor() : fitting.get()};
    const size_t kind = choose_.below(5);
    succeeds(kind == 0   ? cvl_context_bind_input(context, index, parts[1])
             : kind == 1 ? cvl_context_bind_output(context, index, parts[1])
             : kind == 2 ? cvl_context_bind_batch(context, index, parts.data(), choose_.below(3))
             : kind == 3 ? cvl_context_share_arena(context, choose_.among(contexts_).get())
                         : cvl_context_set_stream(context, nullptr));
  }

  void run_context() {
    cvl_context* context = any_context();
    const size_t way = choose_.below(5);
    succeeds(way == 0   ? cvl_context_run(context)
             : way == 1 ? cvl_context_dump(context, visit_step, &choose_)
             : way == 2 ? cvl_context_profile(context, visit_step, &choose_)
                        : cvl_context_run_async(context, nullptr, nullptr));
    // Only a call that touches no tensor's elements may meet a run in flight.
    if (way == 4) choose_.one_in(2) ? destroy() : bind();
    for (const Handle<cvl_context>& each : contexts_) succeeds(cvl_context_wait(each.get()));
    keep(made(cvl_tensor_destroy, cvl_context_output, any_context(), size_t(choose_.mostly(0))));
  }

  void destroy() {
    const size_t kind = choose_.below(3);
    kind == 0   ? choose_.among(tensors_).reset()
    : kind == 1 ? choose_.among(models_).reset()
                : choose_.among(contexts_).reset();
  }

  std::string_view file_;
  Choices choose_;
  bool has_result_ = false;
  std::vector<Tensor> tensors_{4};
  std::array<Handle<cvl_model>, 2> models_;  // The latest first, as are the contexts.
  std::array<Handle<cvl_context>, 2> contexts_;
};

bool run(std::string_view input) { return Player(Input(input)).play(); }

std::string mutate(std::string_view input, std::string_view other, Choices& choose) {
  constexpr size_t kLongestScript = 300;
  const Input own(input);
  std::string script(own.script);
  if (script.empty() || choose.one_in(4)) {
    script.resize(choose.below(script.size() + 1));
    for (int64_t left = choose.between(1, 120); left > 0; --left) script += char(choose.bits());
  } else {
    script = damage(script, choose);
  }
  const std::string_view file = !other.empty() && choose.one_in(8) ? Input(other).file : own.file;
  return std::string(file).append(kMarker).append(script, 0, kLongestScript);
}

}  // namespace

const Target kCalls{"calls", run, mutate};

}  // namespace convlite::fuzz
