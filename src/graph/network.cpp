#include "graph/network.hpp"

namespace convlite {

Slot Network::add_input(std::string name, DType dtype, std::optional<Shape> shape) {
  return inputs.emplace_back(Port{std::move(name), add_slot(), dtype, shape}).slot;
}

Slot Network::add_constant(Tensor tensor) { return constants.emplace_back(add_slot(), std::move(tensor)).first; }

Slot Network::add_layer(std::string kind, std::string name, std::vector<Slot> layer_inputs, Lowering lower) {
  layers.push_back({std::move(kind), std::move(name), std::move(layer_inputs), {add_slot()}, std::move(lower)});
  return layers.back().outputs[0];
}

Graph trace(const Network& network, const Types& inputs, Constants& constants) {
  Graph graph(constants);
  Values values(network.slot_count);
  for (size_t i = 0; i < network.inputs.size(); ++i) values[network.inputs[i].slot] = graph.add_input(inputs.at(i));
  for (const auto& [slot, tensor] : network.constants) values[slot] = graph.add_constant(tensor);

  for (const Layer& layer : network.layers) {
    Values operands;
    for (const Slot slot : layer.inputs) operands.push_back(slot == kNoSlot ? Value{} : values[slot]);
    graph.set_label(layer.name);
    try {
      if (!layer.lower) fail(ErrorCode::Unsupported, "functions are not supported");
      const Values results = layer.lower(graph, operands);
      for (size_t i = 0; i < layer.outputs.size(); ++i) {
        if (layer.outputs[i] == kNoSlot) continue;
        if (!optional_at(results, i)) fail(ErrorCode::Unsupported, "its output ", i, " is not supported");
        values[layer.outputs[i]] = results[i];
      }
    } catch (const Deferral&) {
      fail(ErrorCode::Unsupported, layer.kind, " \"", layer.name,
           "\" needs the value of an input that is not constant");
    } catch (const Error& error) {
      throw error.within(text(layer.kind, " \"", layer.name, "\""));
    }
  }

  Values outputs;
  for (const Port& port : network.outputs) outputs.push_back(values[port.slot]);
  graph.set_outputs(outputs);
  return graph;
}

void infer_output_ports(Network& network) {
  Constants constants;
  // Open sizes after the batch are pictures' sides, which must survive a network's strides.
  const auto trial = [&](int64_t factor) {
    Types types;
    for (const Port& port : network.inputs) {
      require(port.shape.has_value(), "input \"", port.name, "\" needs a shape");
      Shape shape = *port.shape;
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] == kOpenSize) shape[axis] = factor * (axis == 0 ? 1 : 256);
      }
      types.push_back({port.dtype, shape});
    }
    return trace(network, types, constants);
  };
  const Graph small = trial(1);
  const Graph large = trial(2);
  for (size_t i = 0; i < network.outputs.size(); ++i) {
    TensorType type = small.type(small.outputs()[i]);
    const Shape& other = large.shape(large.outputs()[i]);
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (type.shape[axis] != other[axis]) type.shape[axis] = kOpenSize;
    }
    network.outputs[i].dtype = type.dtype;
    network.outputs[i].shape = other.rank() == type.shape.rank() ? std::optional(type.shape) : std::nullopt;
  }
}

}  // namespace convlite
