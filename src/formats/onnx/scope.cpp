#include "formats/onnx/scope.hpp"

#include <queue>

namespace convlite::onnx {

Slot Scope::define(std::string_view name) {
  if (name.empty()) return kNoSlot;
  require(!defines(name), "tensor \"", name, "\" is defined twice");
  return slots_[name] = network.add_slot();
}

Slot Scope::find(std::string_view name) {
  if (name.empty()) return kNoSlot;
  if (defines(name)) return slots_[name];
  require(outer_ != nullptr, "tensor \"", name, "\" is not defined");
  captured_.push_back(outer_->find(name));
  return network.inputs.emplace_back(Port{std::string(name), define(name)}).slot;
}

void Scope::sort_layers() {
  std::vector<Layer>& layers = network.layers;
  std::vector<int> producers(network.slot_count, -1);
  for (int index = 0; index < int(layers.size()); ++index) {
    for (const Slot slot : layers[index].outputs) {
      if (slot != kNoSlot) producers[slot] = index;
    }
  }
  std::vector<std::vector<int>> consumers(layers.size());
  std::vector<int> awaited(layers.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < int(layers.size()); ++index) {
    for (const Slot slot : layers[index].inputs) {
      if (slot == kNoSlot || producers[slot] < 0) continue;
      consumers[producers[slot]].push_back(index);
      ++awaited[index];
    }
    if (awaited[index] == 0) ready.push(index);
  }
  std::vector<Layer> sorted;
  while (!ready.empty()) {
    const int index = ready.top();
    ready.pop();
    sorted.push_back(std::move(layers[index]));
    for (const int consumer : consumers[index]) {
      if (--awaited[consumer] == 0) ready.push(consumer);
    }
  }
  for (size_t index = 0; index < layers.size(); ++index) {
    require(awaited[index] == 0, layers[index].kind, " \"", layers[index].name, "\" depends on a cycle of nodes");
  }
  layers = std::move(sorted);
}

}  // namespace convlite::onnx
