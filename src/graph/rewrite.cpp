#include "graph/rewrite.hpp"

#include "core/interrupt.hpp"
#include "graph/build.hpp"

namespace convlite {

Rewriter::Rewriter(const Graph& graph)
    : source(graph), target(graph.constants()), mapping_(graph.value_count()), shared_(graph.value_count()) {
  for (const Value input : source.inputs()) mapping_[input.id] = target.add_input(source.type(input));
}

Value Rewriter::mapped(Value value) {
  if (!value) return value;
  if (!mapping_[value.id] && source.constant(value) != nullptr) {
    mapping_[value.id] = target.add_constant(*source.constant(value));
  }
  return mapping_[value.id];
}

Graph Rewriter::apply(const Graph& source, const Rule& rule) {
  Rewriter rewriter(source);
  Graph& target = rewriter.target;
  for (const Node& node : source.nodes()) {
    poll_interrupt();
    Values inputs;
    for (const Value input : node.inputs) inputs.push_back(rewriter.mapped(input));
    const int first_new = target.value_count();
    target.set_label(node.label);
    Values outputs = rule(rewriter, node, inputs);
    if (outputs.empty()) outputs = target.add_many(node.op, inputs);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      rewriter.mapping_[node.outputs[i].id] = outputs.at(i);
      rewriter.shared_[node.outputs[i].id] = outputs[i].id < first_new;
    }
  }
  Values outputs;
  for (const Value output : source.outputs()) {
    outputs.push_back(build::cast(target, rewriter.mapped(output), source.dtype(output)));
  }
  target.set_outputs(outputs);
  return std::move(target);
}

}  // namespace convlite
