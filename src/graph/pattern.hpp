// Formulas that a pass looks for in a graph.
#pragma once

#include <array>

#include "graph/graph.hpp"
#include "ops/elementwise.hpp"

namespace convlite {

/// The one number that every element of a float constant is, if its strides show that.
std::optional<double> uniform_value(const Graph& graph, Value value);

/// Sums and products match in either order, dividing by a number matches multiplying by its reciprocal, and numbers
/// match as closely as exporters write them.
class Pattern {
 public:
  static constexpr int kVariables = 2;
  struct Match {
    std::array<Value, kVariables> variables;
    std::optional<int> axis;  ///< Of every `mean`.
  };

  Pattern(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  /// Any value, but the same one wherever it appears.
  static Pattern variable(int index);
  static Pattern unary(const ops::Function& function, Pattern operand);
  static Pattern binary(ops::Binary::Kind kind, Pattern a, Pattern b);
  /// The mean along one axis, which is kept.
  static Pattern mean(Pattern operand);
  /// The operand, broadcast.
  static Pattern spread(Pattern operand);

  friend Pattern operator+(const Pattern& a, const Pattern& b) { return binary(ops::Binary::Kind::Add, a, b); }
  friend Pattern operator-(const Pattern& a, const Pattern& b) { return binary(ops::Binary::Kind::Sub, a, b); }
  friend Pattern operator*(const Pattern& a, const Pattern& b) { return binary(ops::Binary::Kind::Mul, a, b); }
  friend Pattern operator/(const Pattern& a, const Pattern& b) { return binary(ops::Binary::Kind::Div, a, b); }

  std::optional<Match> match(const Graph& graph, Value value) const;

 private:
  enum class Kind : uint8_t { Number, Variable, Unary, Binary, Mean, Spread };
  Pattern(Kind kind, std::vector<Pattern> operands) : kind_(kind), operands_(std::move(operands)) {}

  bool matches(const Graph& graph, Value value, Match& match) const;
  bool matches_binary(const Graph& graph, const Node& node, Match& match) const;

  Kind kind_ = Kind::Number;
  std::vector<Pattern> operands_;
  double number_ = 0;
  int variable_ = 0;
  ops::Function function_;
  ops::Binary::Kind arithmetic_ = {};
};

}  // namespace convlite
