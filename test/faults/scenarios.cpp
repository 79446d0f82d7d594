#include "scenarios.hpp"

#include <unistd.h>

#include <atomic>
#include <cmath>
#include <filesystem>
#include <fstream>

namespace convlite::faults {
namespace {

void run(Trial& trial, const cvl::Model& model, const cvl::Tensor& input) {
  trial.results.add(attempt([&] { return model.run({input}, kOwnStream); }));
}

void darknet(Trial& trial) {
  const cvl::Tensor on_host = noise({1, 3, 32, 32});
  const cvl::Tensor on_device = noise({1, 3, 32, 32}, trial.device);
  const DarknetFiles& files = detector_files();
  trial.start();
  const cvl::Options options =
      attempt([&] { return std::move(trial.options().precision(CVL_FLOAT16).log([](cvl_log_level, const char*) {})); });
  const cvl::Model model = attempt([&] { return files.load(options); });
  for (const cvl::Tensor* input : {&on_host, &on_device, &on_device}) run(trial, model, *input);
}

/// The second plan, and the writer, need the weights that the first plan freed.
void heavy_weights(Trial& trial) {
  const cvl::Tensor input = noise({1, 3, 8, 8}, trial.device);
  const cvl::Tensor transposed = input.transpose({0, 1, 3, 2});
  const DarknetFiles& files = heavy_files();
  trial.start();
  const cvl::Model model = attempt([&] { return files.load(trial.options()); });
  run(trial, model, input);
  run(trial, model, transposed);
  trial.results.add(attempt([&] { return cvl::Tensor::make(cvl_model_to_onnx, model.get()); }));
}

class TemporaryFile {
 public:
  explicit TemporaryFile(std::string_view contents) { std::ofstream(path) << contents; }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path.c_str()); }

  const std::string path = std::filesystem::temp_directory_path() / ("convlite-" + std::to_string(gettid()) + ".onnx");
};

void control_flow(Trial& trial) {
  const TemporaryFile file(looping_file());
  const std::array inputs{noise({3}), noise({5}, trial.device)};
  trial.start();
  cvl_description_destroy(
      attempt([&] { return cvl::result_of<cvl_description*>(cvl_description_load, file.path.c_str(), nullptr); }));
  const cvl::Model model = attempt([&] { return cvl::Model::load(file.path, trial.options()); });
  for (const cvl::Tensor& input : inputs) run(trial, model, input);
}

/// A quantised convolution, a custom operator, attention and a norm, which are then held to the reference.
void graph(Trial& trial) {
  const cvl::Tensor input = noise({1, 16, 2, 4});
  const std::array constants{noise({16, 16, 1, 1}, CVL_DEVICE_CPU, CVL_INT8), noise({}), noise({4})};
  constants[1].data<float>()[0] = 0.02F;
  trial.start();
  attempt([] { cvl::register_operator("Copy", copying()); });
  cvl::Graph graph = attempt([] { return cvl::Graph(); });
  const auto constant = [&](size_t index) { return attempt([&] { return graph.constant(constants[index]); }); };
  const auto add = [&](const char* op, auto... inputs) { return attempt([&] { return graph.add(op, {inputs...}); }); };
  const cvl_value scale = constant(1);
  const auto quantised = [&](cvl_value x) { return add("DequantizeLinear", add("QuantizeLinear", x, scale), scale); };
  cvl_value x = quantised(attempt([&] { return graph.input("x", CVL_FLOAT32, {1, 16, 2, 4}); }));
  x = add("Copy", quantised(add("Conv", x, add("DequantizeLinear", constant(0), scale))));
  const cvl_value keys =
      attempt([&] { return graph.add("Transpose", {x}, cvl::Attributes().set_ints("perm", {0, 1, 3, 2})); });
  x = add("LayerNormalization", add("MatMul", add("Softmax", add("MatMul", x, keys)), x), constant(2));
  attempt([&] { graph.output("y", x); });
  const cvl::Model model = attempt([&] { return graph.build(trial.options()); });
  run(trial, model, input);
  const cvl_tensor* const handle = input.get();
  cvl_comparison_destroy(
      attempt([&] { return cvl::result_of<cvl_comparison*>(cvl_model_compare, model.get(), &handle, 1, 1.0); }));
}

/// On a GPU it is large enough for cuBLAS, and for an arena of several pages.
void large_product(Trial& trial) {
  const int64_t side = trial.device == CVL_DEVICE_CPU ? 64 : 1408;
  cvl::Graph graph;
  const cvl_value x = graph.add("Sigmoid", {graph.input("x", CVL_FLOAT16, {side, side})});
  graph.output("y", graph.add("ReduceMax", {graph.add("MatMul", {x, x})}));
  const cvl::Tensor input = cvl::Tensor::empty(CVL_FLOAT16, {side, side}, trial.device);
  input.fill(1, kOwnStream);
  trial.start();
  run(trial, attempt([&] { return graph.build(trial.options()); }), input);
}

/// The completion must be called exactly once if the run starts, even where no memory is left.
void run_in_background(cvl::Context& context) {
  int completions = 0;
  context.run_async([&](const cvl::Error*) { ++completions; });
  const cvl_status status = cvl_context_wait(context.get());
  if (status == CVL_INTERRUPTED) {
    cvl_set_interrupt(nullptr, nullptr);
    context.wait();
  }
  if (completions != 1) std::abort();
  cvl::check(status);
}

void contexts(Trial& trial) {
  const cvl::Model model = convolutions().build(trial.options());
  const cvl::Tensor part = noise({1, 8, 24, 24}, trial.device);
  const cvl::Tensor output = noise({2, 8, 24, 24}).transpose({0, 1, 3, 2});
  trial.start();
  cvl::Context first = attempt([&] { return cvl::Context(model); });
  cvl::Context second = attempt([&] { return cvl::Context(model); });
  attempt([&] { second.share_arena(first); });
  attempt([&] { first.set_stream(kOwnStream); });
  attempt([&] { first.bind_input(0, part); });
  attempt([&] { first.run(); });
  trial.results.add(attempt([&] { return first.output(0); }));
  attempt([&] { second.bind_batch(0, {part, part}); });
  attempt([&] { second.bind_output(0, output); });
  attempt([&] { run_in_background(second); });
  trial.results.add(output);
  attempt([&] { first.profile(); });
  for (const cvl::Context::Step& step : attempt([&] { return first.dump(); })) trial.results.add(step.output);
}

void kernels(Trial& trial) {
  const cvl::Tensor x = noise({2, 16, 12, 12}, trial.device);
  const cvl::Tensor w = noise({16, 16, 3, 3}, trial.device);
  // Each play has a factor of its own, and so new plans, but all round to one float.
  static std::atomic<int> plays;
  const double alpha = 0.5 + std::ldexp(++plays, -53);
  const auto call = [&](auto function, auto... arguments) {
    cvl_tensor* out = nullptr;
    attempt([&] { cvl::check(function(arguments..., &out, kOwnStream)); });
    cvl::Tensor result(out);
    trial.results.add(result);
    return result;
  };
  trial.start();
  const cvl::Tensor y = call(cvl_conv2d, x.get(), w.get(), nullptr, nullptr, alpha, 0);
  call(cvl_conv2d_grad_input, y.get(), w.get(), 12, 12, nullptr, alpha, 0);
  call(cvl_conv2d_grad_weight, x.get(), y.get(), 3, 3, 0, nullptr, alpha, 0);
  call(cvl_softmax, y.get(), 1, alpha);
  const cvl::Tensor pinned = attempt([&] { return cvl::Tensor::pinned(CVL_FLOAT32, {2, 16, 5, 10}, trial.device); });
  attempt([&] { pinned.copy_from(y.slice(2, 0, 5, 2), kOwnStream); });
  trial.results.add(pinned);
}

template <class Results>
void add_ranges(Trial& trial, const std::vector<Results>& results) {
  for (const Results& each : results) trial.results.add(each.begin(), each.size() * sizeof *each.begin());
}

void detection(Trial& trial) {
  const cvl::Model model = detector_files().load(trial.options());
  const std::array pictures{noise({40, 30, 3}, CVL_DEVICE_CPU, CVL_UINT8), noise({9, 20}, trial.device, CVL_UINT8)};
  trial.start();
  cvl::Detector detector = attempt([&] { return cvl::Detector(model, cvl::Settings().set("names", "cat\ndog")); });
  add_ranges(trial, attempt([&] { return detector.run({pictures[0], pictures[1]}); }));
}

void other_tasks(Trial& trial) {
  cvl::Graph graph;
  const cvl_value y = graph.add("Relu", {graph.input("x", CVL_FLOAT32, {1, 3, 8, 8})});
  graph.output("map", y);
  graph.output("scores", graph.add("Flatten", {y}));
  const cvl::Model model = graph.build(trial.options());
  const cvl::Tensor picture = noise({12, 10, 3}, CVL_DEVICE_CPU, CVL_UINT8);
  const auto reading = [](const char* output) {
    return std::move(cvl::Settings().set("preset", "imagenet-stretch").set("outputs", output));
  };
  trial.start();
  cvl::Classifier classifier = attempt([&] { return cvl::Classifier(model, reading("scores")); });
  add_ranges(trial, attempt([&] { return classifier.run({picture}); }));
  cvl::Segmenter segmenter = attempt([&] { return cvl::Segmenter(model, reading("map")); });
  trial.results.add(attempt([&] { return segmenter.run({picture}); }));
  cvl::Preprocessor preprocessor = attempt([&] { return cvl::Preprocessor(model, reading("map")); });
  trial.results.add(attempt([&] { return preprocessor.run({picture}); }));
}

}  // namespace

cvl::Options Trial::options() const {
  cvl::Options options = options_for(device);
  if (fault && fault->request == Request::UserAllocator) use_own_allocator(options, device);
  return options;
}

void Trial::start() const {
  if (fault) arm(*fault);
}

std::span<const Scenario> scenarios() {
  static constexpr Scenario kAll[] = {
      {"darknet", darknet},     {"heavy_weights", heavy_weights}, {"control_flow", control_flow},
      {"graph", graph},         {"large_product", large_product}, {"contexts", contexts},
      {"kernels", kernels, 70}, {"detection", detection},         {"other_tasks", other_tasks},
  };
  return kAll;
}

}  // namespace convlite::faults
