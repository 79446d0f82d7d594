#include <cmath>

#include "core/axes.hpp"
#include "graph/build.hpp"
#include "graph/passes/passes.hpp"
#include "graph/rewrite.hpp"
#include "ops/conv.hpp"
#include "ops/matmul.hpp"
#include "ops/norm.hpp"
#include "ops/views.hpp"

namespace convlite::passes {
namespace {

using Kind = ops::Binary::Kind;

/// A constant that varies only along `axis`, as a float32 vector; otherwise an absent value.
Value as_channel_vector(Graph& graph, Value value, int axis) {
  const Tensor* tensor = graph.constant(value);
  if (tensor == nullptr) return {};
  for (int other = 0; other < tensor->shape.rank(); ++other) {
    if (other != axis && !repeats_along(*tensor, other)) return {};
  }
  Tensor vector = *tensor;
  vector.shape = {tensor->shape[axis]};
  vector.strides = {tensor->strides[axis]};
  return build::cast(graph, graph.add_constant(vector), DType::F32);
}

/// A scale goes into the weights, where an infinite one would make NaN of sums that are merely infinite.
bool can_scale_weights(const Tensor& factors) {
  const std::vector<double> values = factors.reals();
  return std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); });
}

/// Absorbs `result ∘ vector` into the scale and bias.
bool absorb_affine(Graph& graph, Values& inputs, Kind kind, Value vector) {
  if (kind == Kind::Sub) vector = build::unary(graph, {ops::Function::Kind::Neg}, vector);
  if (kind == Kind::Div) vector = build::unary(graph, {ops::Function::Kind::Reciprocal}, vector);
  const auto combine = [&](Kind how, Value old) {
    return old ? build::binary(graph, how, build::cast(graph, old, DType::F32), vector) : vector;
  };
  if (kind == Kind::Add || kind == Kind::Sub) {
    inputs[ops::kBias] = combine(Kind::Add, inputs[ops::kBias]);
    return true;
  }
  if ((kind != Kind::Mul && kind != Kind::Div) || !can_scale_weights(*graph.constant(vector))) return false;
  inputs[ops::kScale] = combine(Kind::Mul, inputs[ops::kScale]);
  if (inputs[ops::kBias]) inputs[ops::kBias] = combine(Kind::Mul, inputs[ops::kBias]);
  return true;
}

/// Fuses `node` into the `Product` that makes its input number `side`.
template <class Product>
Values fuse_into(Rewriter& rewriter, const Node& node, const Values& operands, int side) {
  const Node* producer = rewriter.sole_producer<Product>(node.input(side));
  if (producer == nullptr) return {};
  Graph& graph = rewriter.target;
  const TensorType& type = graph.type(operands[side]);
  if (!is_float(type.dtype) || type.dtype == DType::F64 || type.shape.count() == 0) return {};

  Product product = *producer->op.as<Product>();
  ops::Epilogue& epilogue = product.epilogue;
  Values inputs = producer->inputs;
  inputs.resize(std::max<size_t>(inputs.size(), ops::kProductInputs));
  const bool has_residual = bool(inputs[ops::kResidual]);

  if (const auto* unary = node.op.as<ops::Unary>()) {
    ops::Function& function = has_residual ? epilogue.after_residual : epilogue.activation;
    if (!unary->function.is_activation() || !function.is_identity()) return {};
    function = unary->function;
  } else {
    if (has_residual) return {};
    const Kind kind = node.op.as<ops::Binary>()->kind;
    const Value other = operands[1 - side];
    const int axis = std::is_same_v<Product, ops::Conv> ? 1 : type.shape.rank() - 1;
    const bool commutes = kind == Kind::Add || kind == Kind::Mul;
    const Value vector =
        epilogue.activation.is_identity() && (side == 0 || commutes) ? as_channel_vector(graph, other, axis) : Value{};
    if (vector) {
      if (!absorb_affine(graph, inputs, kind, vector)) return {};
    } else {
      const Node* source = graph.producer(other);
      const bool is_broadcast =
          graph.constant(other) != nullptr || (source != nullptr && source->op.as<ops::Expand>() != nullptr);
      if (kind != Kind::Add || is_broadcast) return {};
      inputs[ops::kResidual] = other;
    }
  }
  graph.set_label(producer->label);
  return {graph.add(product, inputs)};
}

/// Fuses a scale or a shift along the last axis into the norm that makes input number `side`.
Values fuse_into_norm(Rewriter& rewriter, const Node& node, const Values& operands, int side) {
  using Norm = ops::LayerNorm;
  const Node* norm = rewriter.sole_producer<Norm>(node.input(side));
  const auto* binary = node.op.as<ops::Binary>();
  Graph& graph = rewriter.target;
  if (norm == nullptr || binary == nullptr || norm->input(Norm::kBias) || graph.dtype(operands[side]) == DType::F64)
    return {};
  const bool scales = binary->kind == Kind::Mul && !norm->input(Norm::kScale);
  if (!scales && binary->kind != Kind::Add) return {};
  const Value vector = as_channel_vector(graph, operands[1 - side], graph.shape(operands[side]).rank() - 1);
  if (!vector) return {};
  return {graph.add(
      norm->op, {norm->inputs[Norm::kData], scales ? vector : norm->input(Norm::kScale), scales ? Value{} : vector})};
}

}  // namespace

Graph fuse_epilogues(const Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    if (node.op.as<ops::Unary>() == nullptr && node.op.as<ops::Binary>() == nullptr) return {};
    for (int side = 0; side < int(inputs.size()); ++side) {
      Values fused = fuse_into<ops::Conv>(rewriter, node, inputs, side);
      if (fused.empty()) fused = fuse_into<ops::MatMul>(rewriter, node, inputs, side);
      if (fused.empty()) fused = fuse_into_norm(rewriter, node, inputs, side);
      if (!fused.empty()) return fused;
    }
    return {};
  });
}

}  // namespace convlite::passes
