// A model as its file describes it, for any input shapes. Tracing it with given shapes gives a `Graph`.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace convlite {

/// The index of a tensor in a network.
using Slot = int;
inline constexpr Slot kNoSlot = -1;

/// A size that the model leaves to its inputs.
inline constexpr int64_t kOpenSize = -1;

struct Port {
  std::string name;
  Slot slot = kNoSlot;
  DType dtype = DType::F32;
  std::optional<Shape> shape = {};  ///< None where even the rank is open.
};

/// Adds a layer's primitives to a graph, now that its inputs' shapes are known, and returns its outputs.
/// It is called again for each plan, from any thread.
using Lowering = std::function<Values(Graph& graph, const Values& inputs)>;

/// What a lowering throws when it cannot go on without a value that is only known once the graph has run.
/// Its layer, and all that depend on it, then wait for a later segment, in which that value is a constant.
struct Deferral {
  Value needed;
  /// Finishes the layer from `needed` followed by `kept`. Without it the layer starts again, and so `needed` must be
  /// one of its inputs.
  Lowering resume = {};
  Values kept = {};
};

struct Network;

/// A network that takes a layer's place, and its inputs.
struct Inlined {
  std::shared_ptr<const Network> network;
  Values inputs;
};
/// Stands for a `Lowering` in function calls, branches and loops.
using Inlining = std::function<Inlined(Graph& graph, const Values& inputs)>;

struct Layer {
  std::string kind;  ///< As the file names it, such as "Conv".
  std::string name;
  std::vector<Slot> inputs;  ///< `kNoSlot` for an absent one, in `outputs` too.
  std::vector<Slot> outputs;
  Lowering lower;
  Inlining inlining = {};
};

struct Network {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::pair<Slot, Tensor>> constants;
  std::vector<Layer> layers;  ///< In an order that can be run.
  std::map<std::string, std::string> metadata;
  int slot_count = 0;

  Slot add_slot() { return slot_count++; }
  Slot add_input(std::string name, DType dtype, std::optional<Shape> shape);
  Slot add_constant(Tensor tensor);
  /// Adds a layer with one output.
  Slot add_layer(std::string kind, std::string name, std::vector<Slot> layer_inputs, Lowering lower);
};

/// Sets the outputs' types, for a network whose source does not declare them, by tracing with trial sizes.
void infer_output_ports(Network& network);

}  // namespace convlite
