// Resolves the names of one graph to the slots of its network.
#pragma once

#include <string_view>
#include <unordered_map>

#include "graph/network.hpp"

namespace convlite::onnx {

/// Names must outlive it. The empty name stands for an omitted tensor.
class Scope {
 public:
  explicit Scope(Scope* outer) : outer_(outer) {}

  bool defines(std::string_view name) const { return slots_.contains(name); }
  /// A new slot. Refuses a name that this graph already has.
  Slot define(std::string_view name);
  /// A name from an enclosing graph becomes a further input of the network.
  Slot find(std::string_view name);
  /// For each such input, its slot in the enclosing graph.
  const std::vector<Slot>& captured() const { return captured_; }

  /// Puts the layers in an order that can be run, which is the file's where that is one. Refuses a cycle.
  void sort_layers();

  Network network;

 private:
  Scope* outer_;
  std::unordered_map<std::string_view, Slot> slots_;
  std::vector<Slot> captured_;
};

}  // namespace convlite::onnx
