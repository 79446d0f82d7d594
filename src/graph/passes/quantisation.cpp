#include <cmath>

#include "graph/expr.hpp"
#include "graph/passes/patterns.hpp"
#include "graph/pattern.hpp"
#include "graph/rewrite.hpp"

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
