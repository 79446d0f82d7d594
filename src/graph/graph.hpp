// The graph of primitive operators, in which every shape is known.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "graph/constants.hpp"
#include "ops/op.hpp"

namespace convlite {

/// A tensor of one graph. The default stands for an absent optional input, and tests false.
struct Value {
  int id = -1;

  explicit operator bool() const { return id >= 0; }
  bool operator==(const Value&) const = default;
};
using Values = std::vector<Value>;

/// `values[index]`, or an absent value past the end.
inline Value optional_at(const Values& values, size_t index) { return index < values.size() ? values[index] : Value{}; }

struct Node {
  Op op;
  Values inputs;
  Values outputs;
  std::string label;  ///< The layer that it came from.

  Value input(size_t index) const { return optional_at(inputs, index); }
};

/// Nodes are in an order that can be run. References to types, constants and nodes stay valid as the graph grows.
class Graph {
 public:
  explicit Graph(Constants& constants) : constants_(&constants) {}

  Value add_input(const TensorType& type);
  Value add_constant(Tensor tensor);
  /// Checks the inputs against the shape rule. With only constant inputs it computes constants, and adds no node.
  Values add_many(const Op& op, const Values& inputs);
  Value add(const Op& op, const Values& inputs) { return add_many(op, inputs)[0]; }
  /// Labels the nodes added from now on.
  void set_label(std::string label) { label_ = std::move(label); }
  /// Completes the graph, and drops the nodes that no output needs.
  void set_outputs(Values outputs);

  const TensorType& type(Value value) const;
  const Shape& shape(Value value) const { return type(value).shape; }
  DType dtype(Value value) const { return type(value).dtype; }
  /// Null unless `value` is present and constant.
  const Tensor* constant(Value value) const;
  /// Null for inputs and constants.
  const Node* producer(Value value) const;
  /// How many node inputs and graph outputs `value` is, once the graph is complete.
  int use_count(Value value) const { return values_[value.id].uses; }

  const std::deque<Node>& nodes() const { return nodes_; }
  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  int value_count() const { return int(values_.size()); }
  Constants& constants() const { return *constants_; }

 private:
  struct Info {
    Tensor tensor;  // Has data only if the value is constant.
    int producer = -1;
    int uses = 0;
  };
  Value add_value(const TensorType& type, int producer);
  Values fold(const Op& op, const Values& inputs);

  Constants* constants_;
  std::deque<Info> values_;
  std::deque<Node> nodes_;
  Values inputs_;
  Values outputs_;
  std::string label_;
};

/// One line a node.
std::string to_string(const Graph& graph);

/// Runs a graph node by node on the operators' references.
std::vector<Tensor> evaluate(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace convlite
