#include <cmath>

#include "graph/expr.hpp"
#include "graph/passes/integers.hpp"
#include "graph/passes/patterns.hpp"
#include "graph/pattern.hpp"
#include "graph/rewrite.hpp"
#include "ops/integer.hpp"

namespace convlite::passes {
namespace {

using Function = ops::Function::Kind;

/// The input of the cast that makes `value`, or nothing.
Value before_cast(const Graph& graph, Value value) {
  const Node* node = graph.producer(value);
  return node != nullptr && node->op.as<ops::Copy>() != nullptr ? node->inputs[0] : Value{};
}

/// `real` less the zero point, if `real` is `rounded` plus that zero point, cast to 8 bits and back.
Value clipped_and_rounded(Rewriter& rewriter, const Pattern& rounded, Value real, double zero_point) {
  const Graph& source = rewriter.source;
  const Value integer = before_cast(source, real);
  const Value shifted = before_cast(source, integer);
  if (!shifted || source.dtype(real) != DType::F32 || source.dtype(shifted) != DType::F32) return {};
  const DType dtype = source.dtype(integer);
  if ((dtype != DType::I8 && dtype != DType::U8) || zero_point != std::round(zero_point)) return {};
  const std::optional<Pattern::Match> match = (zero_point == 0 ? rounded : rounded + zero_point).match(source, shifted);
  if (!match) return {};
  const double lowest = (dtype == DType::I8 ? -128 : 0) - zero_point;
  const build::Expr x(rewriter.target, rewriter.mapped(match->variables[0]));
  return x.apply(Function::Clip, lowest, lowest + 255).apply(Function::Round).value();
}

}  // namespace

Graph quantise_in_floats(const Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const build::Expr x(rewriter.target, optional_at(inputs, 0));
    if (const auto* quantise = node.op.as<ops::Quantise>()) {
      const ops::Quantisation& grid = quantise->to;
      const build::Expr steps = (x.cast(DType::F32) / grid.scale).apply(Function::Round);
      return {(grid.zero_point == 0 ? steps : steps + grid.zero_point).cast(grid.dtype).value()};
    }
    const auto* dequantise = node.op.as<ops::Dequantise>();
    if (dequantise == nullptr) return {};
    const ops::Quantisation& grid = dequantise->from;
    const build::Expr real = x.cast(DType::F32);
    return {((grid.zero_point == 0 ? real : real - grid.zero_point) * grid.scale).cast(dequantise->to).value()};
  });
}

Graph skip_integer_round_trips(const Graph& graph) {
  const Pattern rounded = Pattern::unary({Function::Round}, Pattern::variable(0));
  return Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node, const Values&) -> Values {
    const auto* binary = node.op.as<ops::Binary>();
    const bool subtracts = binary != nullptr && binary->kind == ops::Binary::Kind::Sub;
    const std::optional<double> zero_point = subtracts ? uniform_value(graph, node.inputs[1]) : std::nullopt;
    const Value result =
        clipped_and_rounded(rewriter, rounded, zero_point ? node.inputs[0] : node.outputs[0], zero_point.value_or(0));
    return result ? Values{result} : Values{};
  });
}

}  // namespace convlite::passes
