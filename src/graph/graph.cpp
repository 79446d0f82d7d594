#include "graph/graph.hpp"

#include "core/memory_limit.hpp"
#include "ops/integer.hpp"

namespace convlite {
namespace {

/// More than any device holds, and few enough that a size times a window's extent or stride cannot overflow.
constexpr int64_t kMostElements = int64_t{1} << 38;
constexpr int64_t kMostFoldedElements = int64_t{1} << 28;

/// An empty tensor's other axes count too, since loops and strides run over them.
void check_size(const TensorType& type) {
  type.shape.count();  // Refuses negative and overflowing sizes.
  int64_t product = 1;
  for (const int64_t size : type.shape) product *= std::max<int64_t>(size, 1);
  if (product <= kMostElements) return;
  fail(ErrorCode::OutOfMemory, type, " has too many elements: the limit is ", kMostElements);
}

/// A few bytes of a file can broadcast to any size, and references are slow.
void check_folding(const std::vector<Tensor>& sources, Types types) {
  int64_t stored = 0;
  for (const Tensor& source : sources) {
    if (!source) continue;
    stored += source.extent().size() * 8 / bit_width(source.dtype);
    types.push_back(source);
  }
  for (const TensorType& type : types) {
    check_fits_host(type);
    if (type.shape.count() <= std::max(stored, kMostFoldedElements)) continue;
    fail(ErrorCode::Unsupported, "its constants would grow to ", type, ", and the limit is ", kMostFoldedElements,
         " elements");
  }
}

}  // namespace

Value Graph::add_value(const TensorType& type, int producer) {
  values_.push_back({{{type, {}}}, producer});
  return {value_count() - 1};
}

Value Graph::add_input(const TensorType& type) {
  check_size(type);
  return inputs_.emplace_back(add_value(type, -1));
}

Value Graph::add_constant(Tensor tensor) {
  check_size(tensor);
  values_.push_back({std::move(tensor)});
  return {value_count() - 1};
}

Values Graph::fold(const Op& op, const Values& inputs) {
  std::vector<Tensor> sources;
  std::vector<const TensorType*> types;
  for (const Value input : inputs) {
    sources.push_back(input ? *constant(input) : Tensor{});
    types.push_back(constant(input));
  }
  const auto compute = [&] {
    check_folding(sources, op.infer(InputTypes(types)));
    return evaluate(op, sources);
  };
  const bool is_free = op.is_view() && op.view(sources[0]);
  Values outputs;
  for (Tensor& result : is_free ? evaluate(op, sources) : constants_->derive(to_string(op), sources, compute)) {
    outputs.push_back(add_constant(std::move(result)));
  }
  return outputs;
}

Values Graph::add_many(const Op& op, const Values& inputs) {
  std::vector<const TensorType*> types;
  bool all_constant = true;
  for (const Value input : inputs) {
    types.push_back(input ? &type(input) : nullptr);
    all_constant = all_constant && (!input || constant(input) != nullptr);
  }
  const Types output_types = op.infer(InputTypes(types));
  for (const TensorType& output : output_types) check_size(output);
  if (all_constant && op.as<ops::DequantiseConstant>() == nullptr) return fold(op, inputs);
  Values outputs;
  for (const TensorType& output : output_types) outputs.push_back(add_value(output, int(nodes_.size())));
  nodes_.push_back({op, inputs, outputs, label_});
  return outputs;
}

void Graph::set_outputs(Values outputs) {
  outputs_ = std::move(outputs);
  for (const Value output : outputs_) ++values_[output.id].uses;
  std::deque<Node> live;
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    for (const Value output : node->outputs) values_[output.id].producer = -1;
    if (std::none_of(node->outputs.begin(), node->outputs.end(), [&](Value v) { return use_count(v) > 0; })) continue;
    for (const Value input : node->inputs) {
      if (input) ++values_[input.id].uses;
    }
    live.push_front(std::move(*node));
  }
  nodes_ = std::move(live);
  for (size_t index = 0; index < nodes_.size(); ++index) {
    for (const Value output : nodes_[index].outputs) values_[output.id].producer = int(index);
  }
}

const TensorType& Graph::type(Value value) const {
  require(bool(value), "a required input is missing");
  return values_[value.id].tensor;
}

const Tensor* Graph::constant(Value value) const {
  return value && values_[value.id].tensor ? &values_[value.id].tensor : nullptr;
}

const Node* Graph::producer(Value value) const {
  return value && values_[value.id].producer >= 0 ? &nodes_[values_[value.id].producer] : nullptr;
}

std::string to_string(const Graph& graph) {
  std::string result;
  for (const Node& node : graph.nodes()) {
    for (const Value output : node.outputs) result += text("%", output.id, ":", graph.type(output), " ");
    result += text("= ", node.op);
    for (const Value input : node.inputs) {
      result += !input ? " -" : graph.constant(input) != nullptr ? text(" ", graph.type(input)) : text(" %", input.id);
    }
    result += '\n';
  }
  return result;
}

std::vector<Tensor> evaluate(const Graph& graph, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> computed(graph.value_count());
  const auto store = [&](const Values& values, const std::vector<Tensor>& tensors) {
    for (size_t i = 0; i < values.size(); ++i) computed[values[i].id] = tensors.at(i);
  };
  const auto load = [&](const Values& values) {
    std::vector<Tensor> tensors;
    for (const Value value : values) {
      const Tensor* constant = graph.constant(value);
      tensors.push_back(constant != nullptr ? *constant : value ? computed[value.id] : Tensor{});
    }
    return tensors;
  };
  store(graph.inputs(), inputs);
  for (const Node& node : graph.nodes()) store(node.outputs, evaluate(node.op, load(node.inputs)));
  return load(graph.outputs());
}

}  // namespace convlite
