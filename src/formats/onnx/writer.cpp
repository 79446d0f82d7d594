// A traced graph knows only fixed sizes. So the network is traced at two, and what differs between them is left open.
#include "formats/onnx/writer.hpp"

#include <set>

#include "formats/onnx/messages.hpp"
#include "graph/build.hpp"
#include "graph/segment.hpp"
#include "ops/conv.hpp"
#include "ops/matmul.hpp"
#include "ops/spatial.hpp"
#include "ops/views.hpp"

namespace convlite::onnx {
namespace {

using Attributes = ModelEncoder::Attributes;
using Names = std::vector<std::string>;

void expect(bool holds, std::string_view what) {
  if (!holds) fail(ErrorCode::Unsupported, what, " cannot be written as ONNX");
}

Attributes window_attributes(const ops::Window& window) {
  const auto& [y, x] = window;
  const Shape pads{y.pad_begin, x.pad_begin, y.pad_end, x.pad_end};
  expect(std::ranges::min(pads) >= 0, "negative padding");
  return {{"kernel_shape", Shape{y.size, x.size}},
          {"strides", Shape{y.stride, x.stride}},
          {"dilations", Shape{y.dilation, x.dilation}},
          {"pads", pads}};
}

class Writer {
 public:
  /// `twin` is `graph` traced with other sizes.
  Writer(const Graph& graph, const Graph& twin) : graph_(graph), twin_(twin), names_(graph.value_count()) {}

  std::string write(const Network& network) && {
    for (size_t i = 0; i < network.inputs.size(); ++i) {
      file_.add_input(network.inputs[i]);
      taken_.insert(names_[graph_.inputs()[i].id] = network.inputs[i].name);
    }
    for (const Port& port : network.outputs) taken_.insert(port.name);
    expect(graph_.nodes().size() == twin_.nodes().size(), "a network whose layers depend on its open sizes");
    for (size_t i = 0; i < graph_.nodes().size(); ++i) {
      node_ = &graph_.nodes()[i];
      twin_node_ = &twin_.nodes()[i];
      try {
        names_[node_->outputs[0].id] = write_node();
      } catch (const Error& error) {
        throw error.within(text("layer \"", node_->label, "\""));
      }
    }
    for (size_t i = 0; i < network.outputs.size(); ++i) {
      const Port& port = network.outputs[i];
      expect(graph_.constant(graph_.outputs()[i]) == nullptr, "a constant output");
      file_.add_node("Identity", port.name, {names_[graph_.outputs()[i].id]}, port.name, {});
      file_.add_output(port);
    }
    return std::move(file_).finish(network.metadata);
  }

 private:
  /// The layer's own name for its first node, and that with a suffix for the rest.
  std::string new_name(std::string_view role) {
    const std::string& layer = node_->label;
    std::string name = role.empty() && !layer.empty() ? layer : text(layer, ".", role);
    for (int number = 2; !taken_.insert(name).second; ++number) name = text(layer, ".", role, number);
    return name;
  }

  std::string add(const std::string& type, const Names& inputs, const Attributes& attributes = {}) {
    const std::string name = new_name(node_->label.empty() || taken_.contains(node_->label) ? type : "");
    file_.add_node(type, name, inputs, name, attributes);
    return name;
  }

  std::string add(const Tensor& tensor) {
    const std::string name = new_name("constant");
    file_.add_initializer(name, tensor);
    return name;
  }

  std::string integers(const Shape& values) {
    return add(Tensor::from_integers({DType::I64, {values.rank()}}, values));
  }
  std::string scalar(double value) {
    return add(Tensor::from_reals({graph_.dtype(node_->inputs[0]), {}}, {&value, 1}));
  }
  std::string reshape(const std::string& x, const Shape& shape) { return add("Reshape", {x, integers(shape)}); }
  std::string transpose(const std::string& x, const Shape& order) { return add("Transpose", {x}, {{"perm", order}}); }

  std::string input(size_t index) {
    const Value value = node_->inputs[index];
    const Node* producer = graph_.producer(value);
    expect(producer == nullptr || producer->op.as<ops::Expand>() == nullptr, "an expanded tensor");
    const Tensor* constant = graph_.constant(value);
    if (constant == nullptr) return names_[value.id];
    expect(constant->shape == twin_.shape(twin_node_->inputs[index]), "a constant that depends on an open size");
    return add(*constant);
  }

  /// An input as it was before it was broadcast along its first `axes`, which ONNX does by itself.
  std::string unexpanded(size_t index, int axes) {
    const Value value = node_->inputs[index];
    if (graph_.constant(value) == nullptr) return names_[value.id];
    Tensor constant = *graph_.constant(value);
    for (int axis = 0; axis < axes; ++axis) {
      if (constant.strides[axis] == 0) constant.shape[axis] = 1;
    }
    return add(constant);
  }

  std::string write_node() {
    const Op& op = node_->op;
    expect(op.name() == twin_node_->op.name(), "a layer that depends on an open size");
    if (op.as<ops::Expand>() != nullptr) return input(0);
    if (op.as<ops::Reshape>() != nullptr) return write_reshape();
    expect(to_string(op) == to_string(twin_node_->op), "a layer that depends on an open size");
    if (const auto* conv = op.as<ops::Conv>()) return write_convolution(*conv);
    if (const auto* unary = op.as<ops::Unary>()) return write_function(unary->function);
    if (const auto* binary = op.as<ops::Binary>()) return write_binary(binary->kind);
    if (const auto* pool = op.as<ops::Pool>()) return write_pool(*pool);
    if (const auto* reduce = op.as<ops::Reduce>()) return write_mean(*reduce);
    if (const auto* softmax = op.as<ops::Softmax>()) return write_softmax(*softmax);
    if (const auto* slice = op.as<ops::Slice>()) return write_slice(*slice);
    if (const auto* concat = op.as<ops::Concat>()) return write_concat(*concat);
    if (const auto* order = op.as<ops::Transpose>()) return transpose(input(0), order->order);
    if (op.as<ops::Resample>() != nullptr) return write_enlargement();
    expect(op.as<ops::MatMul>() != nullptr && node_->inputs.size() == 2, op.name());
    const int batch_axes = graph_.shape(node_->outputs[0]).rank() - 2;
    return add(batch_axes == 0 ? "Gemm" : "MatMul", {unexpanded(0, batch_axes), unexpanded(1, batch_axes)});
  }

  std::string write_reshape() {
    const Shape& from = graph_.shape(node_->inputs[0]);
    const Shape& twin_from = twin_.shape(twin_node_->inputs[0]);
    const Shape& twin_to = twin_.shape(twin_node_->outputs[0]);
    Shape to = graph_.shape(node_->outputs[0]);
    for (int axis = 0; axis < to.rank(); ++axis) {
      const bool is_kept = axis < from.rank() && to[axis] == from[axis] && twin_to[axis] == twin_from[axis];
      if (to[axis] != twin_to[axis]) to[axis] = is_kept ? 0 : -1;
    }
    expect(std::ranges::count(to, -1) <= 1, "a reshape to several open sizes");
    return reshape(input(0), to);
  }

  std::string write_convolution(const ops::Conv& conv) {
    Names inputs{input(ops::kInput)};
    if (conv.kind == ops::Conv::Kind::Local && conv.groups == 1) return write_local(conv.window, inputs[0]);
    expect(conv.kind == ops::Conv::Kind::Plain, "this kind of convolution");
    inputs.push_back(input(ops::kWeight));
    if (node_->input(ops::kBias)) inputs.push_back(input(ops::kBias));
    Attributes attributes = window_attributes(conv.window);
    attributes.emplace_back("group", conv.groups);
    return add("Conv", inputs, attributes);
  }

  /// ONNX has no locally connected layer. Filters with a single one each unfold the windows, and then every position
  /// has a product of its own.
  std::string write_local(const ops::Window& window, const std::string& x) {
    const Shape& weight = graph_.shape(node_->inputs[ops::kWeight]);
    const int64_t channels = weight[3];
    const int64_t taps = window.taps();
    std::vector<double> picks(channels * taps * taps);
    for (int64_t filter = 0; filter < channels * taps; ++filter) picks[filter * taps + filter % taps] = 1;
    const Tensor filters = Tensor::from_reals({DType::F32, {channels * taps, 1, weight[4], weight[5]}}, picks);
    Attributes attributes = window_attributes(window);
    attributes.emplace_back("group", channels);
    const std::string columns = transpose(add("Conv", {x, add(filters)}, attributes), {2, 3, 1, 0});
    return transpose(add("MatMul", {reshape(input(ops::kWeight), {0, 0, 0, -1}), columns}), {3, 2, 0, 1});
  }

  std::string write_function(const ops::Function& function) {
    using enum ops::Function::Kind;
    const std::string x = input(0);
    if (function.kind == LeakyRelu) return add("LeakyRelu", {x}, {{"alpha", function.alpha}});
    if (function.kind == Clip) return add("Clip", {x, scalar(function.alpha), scalar(function.beta)});
    if (function.kind == Silu) return add("Mul", {x, add("Sigmoid", {x})});
    const std::map<ops::Function::Kind, std::string> types{
        {Relu, "Relu"}, {Sigmoid, "Sigmoid"}, {Tanh, "Tanh"}, {Mish, "Mish"}};
    expect(types.contains(function.kind), "this function");
    return add(types.at(function.kind), {x});
  }

  std::string write_binary(ops::Binary::Kind kind) {
    using enum ops::Binary::Kind;
    const std::map<ops::Binary::Kind, std::string> types{{Add, "Add"}, {Sub, "Sub"}, {Mul, "Mul"}, {Div, "Div"}};
    expect(types.contains(kind), "this function");
    const int rank = graph_.shape(node_->outputs[0]).rank();
    return add(types.at(kind), {unexpanded(0, rank), unexpanded(1, rank)});
  }

  std::string write_pool(const ops::Pool& pool) {
    expect(pool.kind == ops::Pool::Kind::Max, "an average pool");
    Attributes attributes = window_attributes(pool.window);
    attributes.emplace_back("ceil_mode", int64_t{pool.ceil});
    return add("MaxPool", {input(0)}, attributes);
  }

  std::string write_mean(const ops::Reduce& reduce) {
    const Shape& shape = graph_.shape(node_->inputs[0]);
    expect(reduce.kind == ops::Reduce::Kind::Mean && shape.rank() == 4 && reduce.axis == 3 && shape[2] == 1,
           "a reduction other than a global average");
    // The reshape that merged the picture's two axes is not needed.
    const Node* producer = graph_.producer(node_->inputs[0]);
    const Value whole =
        producer != nullptr && producer->op.as<ops::Reshape>() != nullptr ? producer->inputs[0] : Value{};
    const bool was_merged =
        whole && graph_.shape(whole).rank() == 4 && graph_.shape(whole).sub(0, 2) == shape.sub(0, 2);
    return add("GlobalAveragePool", {was_merged ? names_[whole.id] : input(0)});
  }

  std::string write_softmax(const ops::Softmax& softmax) {
    const std::string x = softmax.temperature == 1 ? input(0) : add("Div", {input(0), scalar(softmax.temperature)});
    return add(softmax.logarithm ? "LogSoftmax" : "Softmax", {x}, {{"axis", int64_t{softmax.axis}}});
  }

  std::string write_slice(const ops::Slice& slice) {
    const int64_t end = slice.start + slice.count * slice.step;
    return add("Slice", {input(0), integers({slice.start}), integers({end < 0 ? INT64_MIN : end}),
                         integers({slice.axis}), integers({slice.step})});
  }

  std::string write_concat(const ops::Concat& concat) {
    Names parts;
    while (parts.size() < node_->inputs.size()) parts.push_back(input(parts.size()));
    return add("Concat", parts, {{"axis", int64_t{concat.axis}}});
  }

  std::string write_enlargement() {
    std::vector<double> scales{1, 1};
    for (const int table : {ops::Resample::kRows, ops::Resample::kColumns}) {
      const auto axis = int(scales.size());
      const int64_t from = graph_.shape(node_->inputs[0])[axis];
      const int64_t to = graph_.shape(node_->outputs[0])[axis];
      const int64_t factor = to / std::max<int64_t>(from, 1);
      const Tensor* positions = graph_.constant(node_->inputs[table]);
      expect(positions != nullptr && to == factor * from &&
                 positions->integers() == build::ResampleAxis::nearest(from, to).positions &&
                 twin_.shape(twin_node_->outputs[0])[axis] == factor * twin_.shape(twin_node_->inputs[0])[axis],
             "a resize other than the repeating of pixels");
      scales.push_back(double(factor));
    }
    return add("Resize", {input(0), "", add(Tensor::from_reals({DType::F32, {4}}, scales))},
               {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
  }

  const Graph& graph_;
  const Graph& twin_;
  const Node* node_ = nullptr;
  const Node* twin_node_ = nullptr;
  ModelEncoder file_;
  Names names_;  // By value.
  std::set<std::string> taken_;
};

}  // namespace

std::string write(const Network& network) {
  Constants constants;
  const auto trace = [&](int64_t factor) {
    Segment segment = trace_segment(network, trial_types(network, factor), std::vector<Tensor>{}, constants);
    expect(!segment.rest, "a network whose sizes depend on its data");
    return std::move(segment.graph);
  };
  // A batch of one would be broadcast with no trace of it.
  return Writer(trace(2), trace(3)).write(network);
}

}  // namespace convlite::onnx
