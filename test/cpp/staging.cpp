#include "staging.hpp"

#include <map>

namespace convlite::test {
namespace {

Values replay(const Graph& graph, Graph& into, const Values& operands) {
  std::map<int, Value> mapping;
  const auto store = [&](const Values& from, const Values& to) {
    for (size_t i = 0; i < from.size(); ++i) mapping[from[i].id] = to[i];
  };
  const auto load = [&](Values values) {
    for (Value& value : values) {
      value = graph.constant(value) != nullptr ? into.add_constant(*graph.constant(value)) : mapping[value.id];
    }
    return values;
  };
  store(graph.inputs(), operands);
  for (const Node& node : graph.nodes()) store(node.outputs, into.add_many(node.op, load(node.inputs)));
  return load(graph.outputs());
}

}  // namespace

Network as_network(const Graph& graph) {
  Network network;
  Layer layer{
      "Case", "case", {}, {}, [&graph](Graph& into, const Values& operands) { return replay(graph, into, operands); }};
  for (const Value input : graph.inputs())
    layer.inputs.push_back(network.add_input("input", graph.dtype(input), std::nullopt));
  for (const Value output : graph.outputs())
    network.outputs.push_back({"output", layer.outputs.emplace_back(network.add_slot()), graph.dtype(output)});
  network.layers.push_back(layer);
  return network;
}

std::span<char> block_of(const Tensor& tensor) {
  return {static_cast<char*>(tensor.owner.get()), tensor.as<char>() + tensor.extent().end};
}

Tensor upload(const Tensor& tensor, Allocator& allocator, Stream& stream, Place place) {
  const std::span<char> block = block_of(tensor);
  const std::shared_ptr<void> memory = allocator.allocate(block.size());
  stream.copy(block.data(), memory.get(), block.size());
  return {tensor, static_cast<char*>(memory.get()) + (tensor.as<char>() - block.data()), memory, place};
}

}  // namespace convlite::test
