#include "graph/segment.hpp"

#include <numeric>
#include <set>
#include <utility>

#include "graph/lists.hpp"

#include "core/interrupt.hpp"
#include "ops/integer.hpp"

namespace convlite {
namespace {

constexpr int64_t kMostInlinedLayers = 1'000'000;
constexpr int kMostTensors = 2'000'000;

/// In layers, of which a wide one counts as several.
int64_t weight_of(const Network& network) {
  constexpr int64_t kOperandsOfLayer = 32;
  int64_t operands = network.slot_count;
  for (const Layer& layer : network.layers) operands += std::ssize(layer.inputs) + std::ssize(layer.outputs);
  return 1 + std::max(std::ssize(network.layers), operands / kOperandsOfLayer);
}

class Tracer {
 public:
  Tracer(const Network& network, Constants& constants)
      : network_(network), graph_(constants), slots_(network.slot_count) {}

  Segment trace(const Types& inputs, const Tensors& known) {
    for (int i = 0; i < int(network_.inputs.size()); ++i) {
      const Value input = graph_.add_input(inputs.at(i));
      slots_[network_.inputs[i].slot].value = known[i] ? graph_.add_constant(known[i]) : input;
    }
    for (const auto& [slot, tensor] : network_.constants) slots_[slot].value = graph_.add_constant(tensor);
    for (const Layer& layer : network_.layers) {
      visit(layer);
      while (!inlined_.empty()) {
        const Layer next = std::move(inlined_.back());
        inlined_.pop_back();
        visit(next);
      }
    }

    Values outputs;
    std::shared_ptr<const Remainder> rest;
    if (std::ranges::any_of(network_.outputs, [&](const Port& port) { return is_pending(port.slot); })) {
      rest = make_remainder(outputs);
    } else {
      for (const Port& port : network_.outputs) outputs.push_back(value_of(port.slot));
    }
    graph_.set_outputs(outputs);
    return {std::move(graph_), std::move(rest)};
  }

 private:
  struct SlotState {
    Value value;
    bool is_pending = false;
  };

  bool is_pending(Slot slot) const { return slot != kNoSlot && slots_[slot].is_pending; }
  Value value_of(Slot slot) const { return slot != kNoSlot ? slots_[slot].value : Value{}; }

  Slot add_slot(Value value) {
    slots_.push_back({value});
    return Slot(slots_.size()) - 1;
  }

  void visit(const Layer& layer) {
    poll_interrupt();
    if (std::ranges::any_of(layer.inputs, [&](Slot slot) { return is_pending(slot); })) return postpone(layer);
    Values operands;
    for (const Slot slot : layer.inputs) operands.push_back(value_of(slot));
    graph_.set_label(layer.name);
    try {
      layer.inlining ? splice(layer, layer.inlining(graph_, operands)) : store(layer, layer.lower(graph_, operands));
      if (graph_.value_count() > kMostTensors)
        fail(ErrorCode::Unsupported, "the model unrolls to more than ", kMostTensors, " tensors");
    } catch (const Deferral& deferral) {
      defer(layer, operands, deferral);
    } catch (const Error& error) {
      throw error.within(text(layer.kind, " \"", layer.name, "\""));
    }
  }

  void store(const Layer& layer, const Values& results) {
    for (size_t i = 0; i < layer.outputs.size(); ++i) {
      if (layer.outputs[i] == kNoSlot) continue;
      if (!optional_at(results, i)) fail(ErrorCode::Unsupported, "its output ", i, " is not supported");
      slots_[layer.outputs[i]].value = results[i];
    }
  }

  /// Queues the network's layers on slots of their own. They write `layer`'s outputs directly where they can, so that a
  /// loop's last trip does not hand its results back through every trip before.
  void splice(const Layer& layer, const Inlined& inlined) {
    const Network& network = *inlined.network;
    require(inlined.inputs.size() <= network.inputs.size(), "it has ", inlined.inputs.size(),
            " inputs, but its graph takes ", network.inputs.size());
    inlined_count_ += weight_of(network);
    if (inlined_count_ > kMostInlinedLayers) {
      fail(ErrorCode::Unsupported, "loops and functions unroll to more than ", kMostInlinedLayers, " layers");
    }
    const auto base = Slot(slots_.size());
    slots_.resize(base + network.slot_count);
    for (size_t i = 0; i < inlined.inputs.size(); ++i) slots_[base + network.inputs[i].slot].value = inlined.inputs[i];
    for (const auto& [slot, tensor] : network.constants) slots_[base + slot].value = graph_.add_constant(tensor);

    std::vector<Slot> homes(network.slot_count);
    std::iota(homes.begin(), homes.end(), base);
    std::vector<bool> is_movable(network.slot_count, true);
    for (const Port& port : network.inputs) is_movable[port.slot] = false;
    for (const auto& [slot, tensor] : network.constants) is_movable[slot] = false;
    Layer handover{layer.kind, layer.name, {}, layer.outputs, [](Graph&, const Values& inputs) { return inputs; }};
    for (size_t i = 0; i < std::min(network.outputs.size(), layer.outputs.size()); ++i) {
      const Slot slot = network.outputs[i].slot;
      if (is_movable[slot] && layer.outputs[i] != kNoSlot) {
        homes[slot] = std::exchange(handover.outputs[i], kNoSlot);
        is_movable[slot] = false;
      }
      handover.inputs.push_back(handover.outputs[i] != kNoSlot ? homes[slot] : kNoSlot);
    }
    if (std::ranges::count(handover.outputs, kNoSlot) < std::ssize(handover.outputs))
      inlined_.push_back(std::move(handover));
    for (auto inner = network.layers.rbegin(); inner != network.layers.rend(); ++inner) {
      renumber(inlined_.emplace_back(*inner), [&](Slot slot) { return homes[slot]; });
    }
  }

  static void renumber(Layer& layer, const std::function<Slot(Slot)>& new_slot) {
    for (std::vector<Slot>* slots : {&layer.inputs, &layer.outputs}) {
      for (Slot& slot : *slots) slot = slot != kNoSlot ? new_slot(slot) : kNoSlot;
    }
  }

  void defer(Layer layer, const Values& operands, const Deferral& deferral) {
    if (deferral.resume) {
      layer.lower = deferral.resume;
      layer.inputs = {add_slot(deferral.needed)};
      for (const Value value : deferral.kept) layer.inputs.push_back(add_slot(value));
    } else if (std::ranges::count(operands, deferral.needed) == 0) {
      fail(ErrorCode::Internal, layer.kind, " \"", layer.name, "\" waits for a value that is not its input");
    }
    needed_.insert(deferral.needed.id);
    postpone(layer);
  }

  void postpone(const Layer& layer) {
    for (const Slot slot : waiting_.emplace_back(layer).outputs) {
      if (slot != kNoSlot) slots_[slot].is_pending = true;
    }
  }

  /// The waiting layers that some output depends on.
  std::vector<Layer> take_live_layers() {
    std::set<Slot> wanted;
    for (const Port& port : network_.outputs) wanted.insert(port.slot);
    std::vector<Layer> live;
    for (auto layer = waiting_.rbegin(); layer != waiting_.rend(); ++layer) {
      if (std::ranges::none_of(layer->outputs, [&](Slot slot) { return slot != kNoSlot && wanted.contains(slot); }))
        continue;
      wanted.insert(layer->inputs.begin(), layer->inputs.end());
      live.push_back(std::move(*layer));
    }
    std::ranges::reverse(live);
    return live;
  }

  /// Adds a node of constants to `network` as a layer, and gives its result's slot.
  Slot repeat(const Node& node, Network& network) const {
    const auto lower = [op = node.op](Graph& graph, const Values& inputs) { return graph.add_many(op, inputs); };
    Layer layer{std::string(node.op.name()), node.label, {}, {network.add_slot()}, lower};
    for (const Value input : node.inputs) layer.inputs.push_back(network.add_constant(*graph_.constant(input)));
    return network.layers.emplace_back(std::move(layer)).outputs[0];
  }

  /// Gives `value` a slot in the remainder, and adds it to the segment's `outputs` if it has to be computed.
  Slot carry(Value value, Remainder& rest, Values& outputs) const {
    if (const Tensor* constant = graph_.constant(value)) return rest.network.add_constant(*constant);
    const Values& inputs = graph_.inputs();
    const bool is_needed = needed_.contains(value.id);
    const Node* producer = graph_.producer(value);
    if (!is_needed && producer != nullptr && producer->op.as<ops::DequantiseConstant>() != nullptr)
      return repeat(*producer, rest.network);
    size_t index = std::ranges::lower_bound(inputs, value.id, {}, &Value::id) - inputs.begin();
    if (is_needed || producer != nullptr) {
      index = inputs.size() + outputs.size();
      outputs.push_back(value);
    }
    rest.sources.push_back({int(index), is_needed});
    return rest.network.add_input("", graph_.dtype(value), graph_.shape(value));
  }

  std::shared_ptr<const Remainder> make_remainder(Values& outputs) {
    auto rest = std::make_shared<Remainder>();
    std::map<Slot, Slot> pending;
    std::map<int, Slot> carried{{Value{}.id, kNoSlot}};
    const std::function<Slot(Value)> slot_for = [&](Value value) {
      if (const auto found = carried.find(value.id); found != carried.end()) return found->second;
      const Values* elements = list_elements(graph_, value);
      if (elements == nullptr) return carried[value.id] = carry(value, *rest, outputs);
      std::vector<Slot> slots;
      for (const Value element : *elements) slots.push_back(slot_for(element));
      const auto lower = [](Graph& graph, const Values& inputs) { return Values{make_list(graph, inputs)}; };
      return carried[value.id] = rest->network.add_layer("SequenceConstruct", "", slots, lower);
    };
    const auto new_slot = [&](Slot slot) {
      if (!is_pending(slot)) return slot_for(value_of(slot));
      const auto [entry, is_new] = pending.try_emplace(slot);
      return is_new ? entry->second = rest->network.add_slot() : entry->second;
    };
    for (Layer& layer : take_live_layers()) {
      renumber(layer, new_slot);
      rest->network.layers.push_back(std::move(layer));
    }
    rest->network.outputs = network_.outputs;
    for (Port& port : rest->network.outputs) port.slot = new_slot(port.slot);
    return rest;
  }

  const Network& network_;
  Graph graph_;
  std::vector<SlotState> slots_;
  std::vector<Layer> inlined_;  // The next one last.
  int64_t inlined_count_ = 0;
  std::vector<Layer> waiting_;
  std::set<int> needed_;
};

}  // namespace

Types trial_types(const Network& network, int64_t factor) {
  Types types;
  for (const Port& port : network.inputs) {
    require(port.shape.has_value(), "input \"", port.name, "\" needs a shape");
    Shape shape = *port.shape;
    // Open sizes after the batch are pictures' sides, which must survive a network's strides.
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == kOpenSize) shape[axis] = factor * (axis == 0 ? 1 : 256);
    }
    types.push_back({port.dtype, shape});
  }
  return types;
}

Segment trace_segment(const Network& network, const Types& inputs, const Tensors& known, Constants& constants) {
  return Tracer(network, constants).trace(inputs, known);
}

}  // namespace convlite
