#include "formats/onnx/sequences.hpp"

#include "graph/lists.hpp"

namespace convlite::onnx {
namespace {

constexpr int64_t kMostElements = 4096;

using Elements = std::vector<Expr>;

Elements elements_of(Expr sequence) {
  const Values* values = list_elements(sequence.graph(), sequence.value());
  require(values != nullptr, "its first input is a tensor, not a sequence");
  return Operands{sequence.graph(), *values}.all();
}

void limit_length(int64_t count) {
  if (count > kMostElements) fail(ErrorCode::Unsupported, "a sequence is limited to ", kMostElements, " elements");
}

Expr sequence_of(Graph& graph, const Elements& elements) {
  limit_length(std::ssize(elements));
  for (const Expr element : elements)
    require(list_elements(element.graph(), element.value()) == nullptr, "a sequence cannot hold another");
  return {graph, make_list(graph, Results(elements).values)};
}

/// Negative positions count from the end. With `spare` of one, the end itself is a position. By default it is the last.
Elements::iterator place_in(Elements& elements, Expr position, int64_t spare = 0) {
  const int64_t count = std::ssize(elements);
  const int64_t index = position ? position.integer() : count + spare - 1;
  require(index >= -count && index < count + spare, "a sequence of ", count, " has no element ", index);
  return elements.begin() + (index < 0 ? index + count : index);
}

Formula split_to_sequence(NodeSpec& node) {
  const int64_t axis = node.integer("axis", 0);
  const bool keeps_axis = node.flag("keepdims", true);
  return [=](const Operands& in) {
    const int64_t total = in[0].size(axis);
    const bool is_listed = in[1] && in[1].rank() > 0;
    const int64_t length = in[1] && !is_listed ? bounded(in[1].integer()) : 1;
    require(length > 0, "the parts' length ", length, " must be positive");
    const int64_t count = is_listed ? in[1].count() : ceil_div(total, length);
    limit_length(count);
    Integers sizes = is_listed ? in[1].integers() : Integers(count, length);
    if (!is_listed && count > 0) sizes.back() = total - (count - 1) * length;
    std::vector<Expr> parts = split_into(in[0], axis, sizes);
    // PyTorch's `unbind` gives a length of one, and expects the axis to go even so, as it does in ONNX Runtime.
    for (Expr& part : parts) part = is_listed || length > 1 || keeps_axis ? part : part.split(axis, {});
    return sequence_of(in.graph, parts);
  };
}

Results construct(const Operands& in) { return sequence_of(in.graph, in.all()); }

Results insert(const Operands& in) {
  Elements elements = elements_of(in[0]);
  elements.insert(place_in(elements, in[2], 1), in[1]);
  return sequence_of(in.graph, elements);
}

Results erase(const Operands& in) {
  Elements elements = elements_of(in[0]);
  elements.erase(place_in(elements, in[1]));
  return sequence_of(in.graph, elements);
}

Results at(const Operands& in) {
  Elements elements = elements_of(in[0]);
  return *place_in(elements, in[1]);
}

Results length(const Operands& in) {
  return build::integers(in.graph, Integers{std::ssize(elements_of(in[0]))}).reshape({});
}

Formula concatenate(NodeSpec& node) {
  return [axis = node.integer("axis"), stacks = node.flag("new_axis")](const Operands& in) {
    return stacks ? stack(elements_of(in[0]), axis) : concat(elements_of(in[0]), axis);
  };
}

Formula formula_for(std::string_view name, NodeSpec& node) {
  if (name == "SequenceEmpty") node.ignore({"dtype"});
  if (name == "SequenceEmpty" || name == "SequenceConstruct") return construct;
  if (name == "SequenceInsert") return insert;
  if (name == "SequenceErase") return erase;
  if (name == "SequenceAt") return at;
  if (name == "SequenceLength") return length;
  if (name == "SplitToSequence") return split_to_sequence(node);
  return name == "ConcatFromSequence" ? concatenate(node) : Formula{};
}

}  // namespace

Lowering import_sequence_operator(std::string_view name, NodeSpec& node) {
  const Formula formula = formula_for(name, node);
  if (!formula) return {};
  node.refuse_unread();
  return to_lowering(formula);
}

Lowering refusing_sequences(Lowering lower) {
  return [lower = std::move(lower)](Graph& graph, const Values& inputs) {
    for (const Value input : inputs) require(list_elements(graph, input) == nullptr, "it takes no sequence");
    return lower(graph, inputs);
  };
}

}  // namespace convlite::onnx
