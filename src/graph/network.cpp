#include "graph/network.hpp"

#include <utility>

#include "graph/segment.hpp"

namespace convlite {
namespace {

struct Trial {
  Types outputs;
  bool depends_on_data = false;
};

/// Traces with stand-ins for the open sizes, and with ones for the values that a later segment needs.
Trial try_sizes(const Network& network, int64_t factor) {
  Types types = trial_types(network, factor);
  Constants constants;
  std::vector<Tensor> known;
  for (std::shared_ptr<const Remainder> rest;;) {
    const Segment segment = trace_segment(rest ? rest->network : network, types, known, constants);
    Trial trial{{}, rest != nullptr};
    for (const Value output : segment.graph.outputs()) trial.outputs.push_back(segment.graph.type(output));
    if (!segment.rest) return trial;
    rest = segment.rest;
    Types available = std::exchange(types, {});
    available.insert(available.end(), trial.outputs.begin(), trial.outputs.end());
    known.clear();
    for (const Remainder::Source& source : rest->sources) {
      const TensorType& type = types.emplace_back(available[source.index]);
      known.push_back(source.is_needed ? Tensor::from_reals(type, std::vector<double>(type.shape.count(), 1))
                                       : Tensor{});
    }
  }
}

}  // namespace

Slot Network::add_input(std::string name, DType dtype, std::optional<Shape> shape) {
  return inputs.emplace_back(Port{std::move(name), add_slot(), dtype, shape}).slot;
}

Slot Network::add_constant(Tensor tensor) { return constants.emplace_back(add_slot(), std::move(tensor)).first; }

Slot Network::add_layer(std::string kind, std::string name, std::vector<Slot> layer_inputs, Lowering lower) {
  layers.push_back({std::move(kind), std::move(name), std::move(layer_inputs), {add_slot()}, std::move(lower)});
  return layers.back().outputs[0];
}

void infer_output_ports(Network& network) {
  const Trial small = try_sizes(network, 1);
  const Trial large = try_sizes(network, 2);
  for (size_t i = 0; i < network.outputs.size(); ++i) {
    TensorType type = small.outputs[i];
    const Shape& other = large.outputs[i].shape;
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      if (small.depends_on_data || type.shape[axis] != other[axis]) type.shape[axis] = kOpenSize;
    }
    network.outputs[i].dtype = type.dtype;
    network.outputs[i].shape = other.rank() == type.shape.rank() ? std::optional(type.shape) : std::nullopt;
  }
}

}  // namespace convlite
