#include "graph/pattern.hpp"

#include <cmath>

#include "ops/reduce.hpp"
#include "ops/views.hpp"

namespace convlite {
namespace {

using Arithmetic = ops::Binary::Kind;

bool is_close(double found, double expected, DType dtype) {
  const double tolerance = dtype == DType::F64 ? 1e-15 : is_half(dtype) ? 4e-3 : 2e-6;
  return std::abs(found - expected) <= tolerance * std::abs(expected);
}

}  // namespace

std::optional<double> uniform_value(const Graph& graph, Value value) {
  const Tensor* tensor = graph.constant(value);
  if (tensor == nullptr || !is_float(tensor->dtype) || tensor->extent().size() != byte_size(tensor->dtype))
    return std::nullopt;
  return tensor->real(0);
}

Pattern Pattern::variable(int index) {
  Pattern pattern(Kind::Variable, {});
  pattern.variable_ = index;
  return pattern;
}

Pattern Pattern::unary(const ops::Function& function, Pattern operand) {
  Pattern pattern(Kind::Unary, {std::move(operand)});
  pattern.function_ = function;
  return pattern;
}

Pattern Pattern::binary(Arithmetic kind, Pattern a, Pattern b) {
  if (kind == Arithmetic::Div && b.kind_ == Kind::Number) return binary(Arithmetic::Mul, std::move(a), 1 / b.number_);
  Pattern pattern(Kind::Binary, {std::move(a), std::move(b)});
  pattern.arithmetic_ = kind;
  return pattern;
}

Pattern Pattern::mean(Pattern operand) { return {Kind::Mean, {std::move(operand)}}; }

Pattern Pattern::spread(Pattern operand) { return {Kind::Spread, {std::move(operand)}}; }

std::optional<Pattern::Match> Pattern::match(const Graph& graph, Value value) const {
  Match match;
  return is_float(graph.dtype(value)) && matches(graph, value, match) ? std::optional(match) : std::nullopt;
}

bool Pattern::matches(const Graph& graph, Value value, Match& match) const {
  const DType dtype = graph.dtype(value);
  if (kind_ == Kind::Number) {
    const std::optional<double> number = uniform_value(graph, value);
    return number && is_close(*number, number_, dtype);
  }
  if (kind_ == Kind::Variable) {
    Value& bound = match.variables[variable_];
    if (!bound) bound = value;
    return bound == value;
  }
  const Node* node = graph.producer(value);
  if (node == nullptr) return false;
  if (kind_ == Kind::Binary) return matches_binary(graph, *node, match);
  bool same = kind_ == Kind::Spread && node->op.as<ops::Expand>() != nullptr;
  if (const auto* op = node->op.as<ops::Unary>(); op != nullptr && kind_ == Kind::Unary) {
    same = op->function.kind == function_.kind && is_close(op->function.alpha, function_.alpha, dtype) &&
           is_close(op->function.beta, function_.beta, dtype);
  }
  if (const auto* op = node->op.as<ops::Reduce>(); op != nullptr && kind_ == Kind::Mean) {
    same = op->kind == ops::Reduce::Kind::Mean && match.axis.value_or(op->axis) == op->axis;
    match.axis = op->axis;
  }
  return same && operands_[0].matches(graph, node->inputs[0], match);
}

bool Pattern::matches_binary(const Graph& graph, const Node& node, Match& match) const {
  const auto* op = node.op.as<ops::Binary>();
  if (op == nullptr) return false;
  if (op->kind == Arithmetic::Div && arithmetic_ == Arithmetic::Mul && operands_[1].kind_ == Kind::Number) {
    return Pattern(1 / operands_[1].number_).matches(graph, node.inputs[1], match) &&
           operands_[0].matches(graph, node.inputs[0], match);
  }
  const bool commutes = arithmetic_ == Arithmetic::Add || arithmetic_ == Arithmetic::Mul;
  for (int first = 0; op->kind == arithmetic_ && first < (commutes ? 2 : 1); ++first) {
    Match attempt = match;
    if (operands_[0].matches(graph, node.inputs[first], attempt) &&
        operands_[1].matches(graph, node.inputs[1 - first], attempt)) {
      match = attempt;
      return true;
    }
  }
  return false;
}

}  // namespace convlite
