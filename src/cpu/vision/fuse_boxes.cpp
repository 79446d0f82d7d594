#include "cpu/vision/boxes.hpp"
#include "graph/build.hpp"
#include "graph/rewrite.hpp"
#include "ops/views.hpp"

namespace convlite::cpu {
namespace {

using ops::DecodeBoxes;
using ops::SelectBoxes;

/// The parts that `value` is joined from along its axis of boxes, even if columns were picked from it afterwards.
Values levels_of(Graph& graph, Value value) {
  const Node* node = value ? graph.producer(value) : nullptr;
  if (node == nullptr) return {value};
  if (const auto* concat = node->op.as<ops::Concat>()) return concat->axis == 1 ? node->inputs : Values{value};
  const auto* slice = node->op.as<ops::Slice>();
  if (slice == nullptr && node->op.as<ops::Reshape>() == nullptr) return {value};
  const Shape& from = graph.shape(node->inputs[0]);
  const Shape& to = graph.shape(value);
  const bool keeps_boxes = slice != nullptr ? slice->axis > 1 : from.rank() > 1 && from.sub(0, 2) == to.sub(0, 2);
  if (!keeps_boxes) return {value};
  Values parts = levels_of(graph, node->inputs[0]);
  if (parts.size() == 1) return {value};
  for (Value& part : parts) {
    part = slice != nullptr ? graph.add(*slice, {part}) : build::reshape(graph, part, to.with(1, graph.shape(part)[1]));
  }
  return parts;
}

/// Each level's numbers, scores and objectness in turn. They are one level unless all three are cut alike.
Values by_level(Graph& graph, const Values& wholes) {
  const Values numbers = levels_of(graph, wholes[SelectBoxes::kBoxes]);
  const auto box_count = [&](Value part) { return graph.shape(part)[1]; };
  Values inputs(numbers.size() * DecodeAndSelect::kLevelInputs);
  for (size_t role = 0; role < wholes.size(); ++role) {
    if (!wholes[role]) continue;
    const Values parts = levels_of(graph, wholes[role]);
    if (!std::ranges::equal(parts, numbers, {}, box_count, box_count)) return wholes;
    for (size_t level = 0; level < parts.size(); ++level) inputs[level * wholes.size() + role] = parts[level];
  }
  return inputs;
}

}  // namespace

void DecodeAndSelect::reference(const Tensors& in, const Tensors& out) const {
  std::vector<Tensor> wholes(kLevelInputs);
  for (int role = 0; role < kLevelInputs && in[role]; ++role) {
    std::vector<Tensor> parts;
    for (int index = role; index < priors(); index += kLevelInputs) parts.push_back(in[index]);
    wholes[role] = evaluate(ops::Concat{1}, parts)[0];
  }
  wholes[SelectBoxes::kBoxes] = evaluate(decode, {wholes[SelectBoxes::kBoxes], in[priors()], in[frames()]})[0];
  select.reference(wholes, out);
}

Graph fuse_box_decoding(const Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const auto* select = node.op.as<SelectBoxes>();
    if (select == nullptr) return {};
    const Node* decode = rewriter.sole_producer<DecodeBoxes>(node.inputs[SelectBoxes::kBoxes]);
    if (decode == nullptr || rewriter.target.dtype(decode->inputs[DecodeBoxes::kNumbers]) != DType::F32) return {};
    Values operands = by_level(rewriter.target, {decode->inputs[DecodeBoxes::kNumbers], inputs[SelectBoxes::kScores],
                                                 optional_at(inputs, SelectBoxes::kObjectness)});
    const DecodeAndSelect fused{*decode->op.as<DecodeBoxes>(), *select,
                                int(operands.size()) / DecodeAndSelect::kLevelInputs};
    operands.insert(operands.end(), {decode->inputs[DecodeBoxes::kPriors], decode->inputs[DecodeBoxes::kFrames]});
    return rewriter.target.add_many(fused, operands);
  });
}

}  // namespace convlite::cpu
