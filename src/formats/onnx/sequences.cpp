#include "formats/onnx/sequences.hpp"

namespace convlite::onnx {
namespace {

constexpr int64_t kMostElements = 4096;

[[noreturn]] void refuse_sequence() {
  fail(ErrorCode::Unsupported,
       "a sequence must be read in the graph that makes it, by SequenceAt, SequenceLength or ConcatFromSequence");
}

Formula split_to_sequence(NodeSpec& node) {
  const int64_t axis = node.integer("axis", 0);
  const bool keeps_axis = node.flag("keepdims", true);
  return [=](const Operands& in) {
    const int64_t total = in[0].size(axis);
    const bool is_listed = in[1] && in[1].rank() > 0;
    const int64_t length = in[1] && !is_listed ? bounded(in[1].integer()) : 1;
    require(length > 0, "the parts' length ", length, " must be positive");
    const int64_t count = is_listed ? in[1].count() : ceil_div(total, length);
    if (count > kMostElements) fail(ErrorCode::Unsupported, "a sequence is limited to ", kMostElements, " elements");
    Integers sizes = is_listed ? in[1].integers() : Integers(count, length);
    if (!is_listed && count > 0) sizes.back() = total - (count - 1) * length;
    std::vector<Expr> parts = split_into(in[0], axis, sizes);
    for (Expr& part : parts) part = in[1] || keeps_axis ? part : part.split(axis, {});
    return parts;
  };
}

/// A reader's result, from the elements and its own second input.
using Reader = std::function<Expr(const Operands& elements, Expr argument)>;

Reader import_reader(std::string_view name, NodeSpec& node) {
  if (name == "SequenceLength") {
    return [](const Operands& elements, Expr) {
      return build::integers(elements.graph, Integers{elements.size()}).reshape({});
    };
  }
  if (name == "SequenceAt") {
    return [](const Operands& elements, Expr position) {
      const int64_t index = position.integer();
      require(index >= -elements.size() && index < elements.size(), "a sequence of ", elements.size(),
              " has no element ", index);
      return elements[int(index < 0 ? index + elements.size() : index)];
    };
  }
  if (name != "ConcatFromSequence") return {};
  return [axis = node.integer("axis"), stacks = node.flag("new_axis")](const Operands& elements, Expr) {
    return stacks ? stack(elements.all(), axis) : concat(elements.all(), axis);
  };
}

}  // namespace

bool Sequences::import(Layer& layer, NodeSpec& node) {
  if (layer.kind == "SplitToSequence" || layer.kind == "SequenceConstruct") {
    require(node.output_count == 1, "it must have one output");
    const Formula listed = [](const Operands& in) { return in.all(); };
    known_[layer.outputs[0]] = {layer.inputs, layer.kind == "SplitToSequence" ? split_to_sequence(node) : listed};
    layer.outputs.clear();
    layer.lower = [](Graph&, const Values&) { return Values{}; };
  } else if (const Reader reader = import_reader(layer.kind, node)) {
    const auto found = node.input_count > 0 ? known_.find(layer.inputs[0]) : known_.end();
    if (found == known_.end()) refuse_sequence();
    const Slot argument = node.input_count > 1 ? layer.inputs[1] : kNoSlot;
    layer.inputs = found->second.inputs;
    layer.inputs.push_back(argument);
    layer.lower = [reader, elements = found->second.elements](Graph& graph, const Values& inputs) {
      const Results listed = elements({graph, Values(inputs.begin(), inputs.end() - 1)});
      return Values{reader({graph, listed.values}, {graph, inputs.back()}).value()};
    };
  } else {
    return false;
  }
  node.refuse_unread();
  return true;
}

void Sequences::refuse_escapes(const Network& network) const {
  const auto is_sequence = [&](Slot slot) { return known_.contains(slot); };
  for (const Layer& layer : network.layers) {
    if (std::ranges::any_of(layer.inputs, is_sequence)) refuse_sequence();
  }
  if (std::ranges::any_of(network.outputs, is_sequence, &Port::slot)) refuse_sequence();
}

}  // namespace convlite::onnx
