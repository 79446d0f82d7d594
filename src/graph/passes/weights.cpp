#include "graph/passes/weights.hpp"

#include "core/axes.hpp"
#include "graph/expr.hpp"
#include "graph/passes/integers.hpp"
#include "graph/rewrite.hpp"
#include "ops/conv.hpp"
#include "ops/integer.hpp"
#include "ops/matmul.hpp"

namespace convlite::passes {
namespace {

bool is_weight(const Node& node, size_t index) {
  const auto* conv = node.op.as<ops::Conv>();
  const bool is_product = conv != nullptr ? conv->kind == ops::Conv::Kind::Plain : node.op.as<ops::MatMul>() != nullptr;
  return is_product && index == ops::kWeight;
}

/// For each value, whether it or a view of it is used as anything but a product's weight.
std::vector<bool> used_as_floats(const Graph& graph) {
  std::vector<bool> used(graph.value_count());
  for (const Value output : graph.outputs()) used[output.id] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const bool uses = node->op.is_view() ? bool(used[node->outputs[0].id]) : !is_weight(*node, i);
      if (node->inputs[i] && uses) used[node->inputs[i].id] = true;
    }
  }
  return used;
}

Value dequantised(Graph& graph, const Values& inputs) {
  std::vector<Tensor> sources;
  for (const Value input : inputs) sources.push_back(*graph.constant(input));
  const auto compute = [&] { return evaluate(ops::DequantiseConstant{}, sources); };
  return graph.add_constant(graph.constants().derive("dequantised", sources, compute)[0]);
}

Graph dequantise_where(const Graph& source, const std::vector<bool>& wanted) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    Graph& graph = rewriter.target;
    if (node.op.as<ops::DequantiseConstant>() != nullptr)
      return wanted[node.outputs[0].id] ? Values{dequantised(graph, inputs)} : Values{};
    const Node* weight = node.op.is_view() ? graph.producer(inputs[0]) : nullptr;
    if (weight == nullptr || weight->op.as<ops::DequantiseConstant>() == nullptr) return {};
    Values viewed;
    for (const Value constant : weight->inputs) viewed.push_back(graph.add(node.op, {constant}));
    return graph.add_many(weight->op, viewed);
  });
}

/// A constant [O, I, Kh, Kw] as a vector, if its strides show that it is the same throughout each filter.
std::optional<Tensor> for_each_filter(Tensor tensor) {
  for (int axis = 1; axis < tensor.shape.rank(); ++axis) {
    if (!repeats_along(tensor, axis)) return std::nullopt;
  }
  tensor.shape = tensor.shape.sub(0, 1);
  tensor.strides = tensor.strides.sub(0, 1);
  return tensor;
}

/// The integers less their filters' zero points as I8, or no tensor if one does not fit.
std::vector<Tensor> centred(const Tensor& integers, const Tensor& zero_points) {
  Tensor result = Tensor::empty(integers);
  copy_elements(integers, result);
  const int64_t size = integers.shape.sub(1, 4).count();
  const int sign_bit = integers.dtype == DType::I8 ? 128 : 0;
  for (int64_t filter = 0; filter < integers.shape[0]; ++filter) {
    const int64_t zero = zero_points.integer(Shape{filter}) + sign_bit;
    for (uint8_t& bits : std::span(result.as<uint8_t>() + filter * size, size)) {
      const int64_t weight = (bits ^ sign_bit) - zero;
      if (weight != int8_t(weight)) return {};
      bits = uint8_t(weight);
    }
  }
  result.dtype = DType::I8;
  return {result};
}

}  // namespace

std::optional<IntegerFilters> integer_filters(Graph& graph, Value weight) {
  using Constant = ops::DequantiseConstant;
  const Node* node = graph.producer(weight);
  if (node == nullptr || node->op.as<Constant>() == nullptr) return std::nullopt;
  const Tensor& integers = *graph.constant(node->inputs[Constant::kIntegers]);
  const std::optional<Tensor> scales = for_each_filter(*graph.constant(node->inputs[Constant::kScales]));
  const std::optional<Tensor> zeros = for_each_filter(*graph.constant(node->inputs[Constant::kZeroPoints]));
  if (!scales || !zeros || integers.shape.sub(1, 4).count() > ops::IntegerConv::kLongestSum) return std::nullopt;

  const bool is_centred = integers.dtype == DType::I8 && std::ranges::count(zeros->integers(), 0) == zeros->shape[0];
  if (is_centred) return IntegerFilters{graph.add_constant(integers), graph.add_constant(*scales)};
  const auto less = [&](const Tensor& zero_points) {
    return graph.constants().derive("centred", {integers, zero_points}, [&] { return centred(integers, zero_points); });
  };
  if (const std::vector<Tensor> found = less(*zeros); !found.empty())
    return IntegerFilters{graph.add_constant(found[0]), graph.add_constant(*scales)};
  const build::Expr zero_points = build::constant(graph, *zeros);
  const build::Expr middle = zero_points.filled(integers.dtype == DType::U8 ? 128 : 0);
  return IntegerFilters{graph.add_constant(less(*middle.constant())[0]), graph.add_constant(*scales),
                        (middle - zero_points).value()};
}

Graph keep_integer_weights(const Graph& graph) { return dequantise_where(graph, used_as_floats(graph)); }

Graph dequantise_weights(const Graph& graph) {
  return dequantise_where(graph, std::vector<bool>(graph.value_count(), true));
}

}  // namespace convlite::passes
