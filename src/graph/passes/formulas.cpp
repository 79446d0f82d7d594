#include <cmath>
#include <numbers>

#include "graph/expr.hpp"
#include "graph/passes/patterns.hpp"
#include "graph/pattern.hpp"
#include "graph/rewrite.hpp"
#include "ops/matmul.hpp"
#include "ops/norm.hpp"

namespace convlite::passes {
namespace {

using Function = ops::Function::Kind;
using build::Expr;

constexpr ops::Function kHardSigmoid{Function::HardSigmoid, 1.0F / 6, 0.5F};

/// A function of variable 0.
struct Activation {
  Pattern formula;
  ops::Function function;
};

std::vector<Activation> activation_formulas() {
  const Pattern x = Pattern::variable(0);
  const auto of = [](Function kind, const Pattern& operand) { return Pattern::unary({kind}, operand); };
  const Pattern relu6 = Pattern::unary({Function::Clip, 0, 6}, x + 3);
  std::vector<Activation> formulas{
      {x * of(Function::Sigmoid, x), {Function::Silu}},
      {x * of(Function::Tanh, of(Function::Softplus, x)), {Function::Mish}},
      {x * Pattern::unary(kHardSigmoid, x), {Function::HardSwish}},
      {relu6 / 6, kHardSigmoid},
  };
  const auto add_gated = [&](const Pattern& gate, double divisor, Function kind) {
    for (const Pattern& formula : {x * gate / divisor, x / divisor * gate, x * (gate / divisor)}) {
      formulas.push_back({formula, {kind}});
    }
  };
  add_gated(relu6, 6, Function::HardSwish);
  add_gated(of(Function::Erf, x / std::numbers::sqrt2) + 1, 2, Function::Gelu);
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  add_gated(of(Function::Tanh, (x + x * x * x * 0.044715) * slope) + 1, 2, Function::GeluTanh);
  add_gated(of(Function::Tanh, x * slope * (x * 0.044715 * x + 1)) + 1, 2, Function::GeluTanh);
  return formulas;
}

/// A norm of variable 0, whose epsilon is variable 1.
struct Norm {
  Pattern formula;
  bool centred;
};

std::vector<Norm> norm_formulas() {
  const Pattern x = Pattern::variable(0);
  std::vector<Norm> formulas;
  for (const bool centred : {true, false}) {
    const Pattern d = centred ? x - Pattern::spread(Pattern::mean(x)) : x;
    const Pattern deviation = Pattern::unary({Function::Sqrt}, Pattern::mean(d * d) + Pattern::variable(1));
    formulas.push_back({d / Pattern::spread(deviation), centred});
    formulas.push_back({d * Pattern::spread(Pattern::unary({Function::Reciprocal}, deviation)), centred});
    formulas.push_back({d * Pattern::spread(1 / deviation), centred});
  }
  return formulas;
}

Value fuse_norm(Rewriter& rewriter, const Norm& norm, Value result) {
  const std::optional<Pattern::Match> match = norm.formula.match(rewriter.source, result);
  const std::optional<double> epsilon = match ? uniform_value(rewriter.source, match->variables[1]) : std::nullopt;
  if (!epsilon || rewriter.source.dtype(result) == DType::F64) return {};
  const Expr rows = Expr(rewriter.target, rewriter.mapped(match->variables[0])).move_axis(*match->axis, -1);
  return build::make(ops::LayerNorm{float(*epsilon), norm.centred}, {rows}).move_axis(-1, *match->axis).value();
}

/// Replaces `x` by what it is a multiple of, and gives the factor.
double take_factor(const Graph& graph, Value& x) {
  const Node* node = graph.producer(x);
  const auto* op = node != nullptr ? node->op.as<ops::Binary>() : nullptr;
  if (op == nullptr || (op->kind != ops::Binary::Kind::Mul && op->kind != ops::Binary::Kind::Div)) return 1;
  const std::optional<double> number = uniform_value(graph, node->inputs[1]);
  if (!number || !std::isnormal(*number)) return 1;
  x = node->inputs[0];
  return op->kind == ops::Binary::Kind::Mul ? *number : 1 / *number;
}

Values factor_product(Graph& graph, const ops::MatMul& product, Values inputs) {
  if (inputs.size() > 2 || !product.epilogue.activation.is_identity() || !product.epilogue.after_residual.is_identity())
    return {};
  const double factor = take_factor(graph, inputs[0]) * take_factor(graph, inputs[1]);
  if (factor == 1 || std::abs(std::log2(std::abs(factor))) > 12) return {};  // It must suit every float type.
  return {build::binary(graph, ops::Binary::Kind::Mul, graph.add(product, inputs), factor)};
}

}  // namespace

Graph fuse_formulas(const Graph& graph) {
  const std::vector<Activation> activations = activation_formulas();
  const std::vector<Norm> norms = norm_formulas();
  return Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    if (const auto* product = node.op.as<ops::MatMul>()) return factor_product(rewriter.target, *product, inputs);
    if (node.op.as<ops::Binary>() == nullptr) return {};
    for (const Activation& activation : activations) {
      if (const std::optional<Pattern::Match> match = activation.formula.match(graph, node.outputs[0])) {
        return {build::unary(rewriter.target, activation.function, rewriter.mapped(match->variables[0]))};
      }
    }
    for (const Norm& norm : norms) {
      if (const Value fused = fuse_norm(rewriter, norm, node.outputs[0])) return {fused};
    }
    return {};
  });
}

}  // namespace convlite::passes
