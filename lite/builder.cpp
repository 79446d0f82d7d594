#include "lite/builder.hpp"

namespace convlite {
namespace {

void check_new(const std::vector<Port>& ports, std::string_view role, const std::string& name) {
  require(std::ranges::count(ports, name, &Port::name) == 0, "the graph already has an ", role, " \"", name, "\"");
}

}  // namespace

void Builder::check_slot(Slot slot) const {
  require(slot >= 0 && slot < network_.slot_count, slot, " is not a value of this graph");
}

Slot Builder::add_input(const std::string& name, const TensorType& type) {
  check_new(network_.inputs, "input", name);
  require(std::ranges::all_of(type.shape, [](int64_t size) { return size >= kOpenSize; }), "input \"", name,
          "\" has a negative size in ", type.shape);
  return network_.add_input(name, type.dtype, type.shape);
}

Slot Builder::add_constant(const Tensor& tensor) {
  require(tensor.place.is_host(), "a constant must be on the host, but this is on ", tensor.place);
  return network_.add_constant(tensor);
}

void Builder::add_layer(const std::string& op, std::string name, const onnx::Attributes& attributes,
                        std::span<const Slot> inputs, std::span<Slot> outputs) {
  if (name.empty()) name = text(op, "_", network_.layers.size());
  Layer layer{op, name, {inputs.begin(), inputs.end()}, {}, {}};
  try {
    require(!outputs.empty(), "a layer needs an output");
    for (const Slot slot : inputs) {
      if (slot != kNoSlot) check_slot(slot);
    }
    layer.lower = onnx::make_lowering(op, attributes, int(inputs.size()), int(outputs.size()));
  } catch (const Error& error) {
    throw error.within(text(op, " \"", name, "\""));
  }
  for (size_t i = 0; i < outputs.size(); ++i) layer.outputs.push_back(network_.add_slot());
  std::ranges::copy(network_.layers.emplace_back(std::move(layer)).outputs, outputs.begin());
}

void Builder::add_output(const std::string& name, Slot slot) {
  check_new(network_.outputs, "output", name);
  check_slot(slot);
  network_.outputs.push_back({name, slot});
}

Network Builder::network() const {
  require(!network_.outputs.empty(), "the graph has no outputs");
  Network network = network_;
  infer_output_ports(network);
  return network;
}

}  // namespace convlite
