// Values that know their graph, so that a composition of primitives reads as its formula.
#pragma once

#include "graph/build.hpp"

namespace convlite::build {

/// The most elements in a table of positions or sizes that is made or read on the host while planning.
inline constexpr int64_t kMostTableEntries = int64_t{1} << 26;

/// Axes may be negative. An absent value tests false, and anything else done to it fails.
class Expr {
 public:
  Expr() = default;
  Expr(Graph& graph, Value value) : graph_(&graph), value_(value) {}

  explicit operator bool() const { return bool(value_); }
  Value value() const { return value_; }
  Graph& graph() const;

  DType dtype() const { return graph().dtype(value_); }
  const Shape& shape() const { return graph().shape(value_); }
  int rank() const { return shape().rank(); }
  int64_t count() const { return shape().count(); }
  int axis(int64_t number) const { return resolve_axis(number, rank()); }
  int64_t size(int64_t number) const { return shape()[axis(number)]; }
  /// Resolves each axis, and refuses one that is named twice.
  Shape axes(std::span<const int64_t> numbers) const;
  /// Itself, if it has `expected` axes. The error calls it `name`.
  Expr with_rank(int expected, std::string_view name) const;

  /// Null unless it is present and constant.
  const Tensor* constant() const { return *this ? graph_->constant(value_) : nullptr; }
  // The elements. These throw a `Deferral` where they are not yet known.
  std::vector<int64_t> integers() const;
  std::vector<double> reals() const;
  int64_t integer() const;
  double real() const;

  Expr cast(DType to) const;
  /// In float32 if it is a narrower float, or would become one in reduced precision.
  Expr widened() const;
  /// A constant of this type and shape.
  Expr filled(double number) const;

  Expr reshape(const Shape& to) const;
  Expr flatten() const { return reshape({count()}); }
  /// Makes one axis of those from `first` up to `last`, which are not negative.
  Expr merge(int first, int last) const;
  /// Replaces an axis by several, or by none.
  Expr split(int64_t number, const Shape& sizes) const;
  Expr unsqueeze(int64_t number) const;
  /// A vector, shaped to broadcast along one of `total` axes.
  Expr along(int number, int total) const;
  Expr transpose(const Shape& order) const;
  Expr move_axis(int64_t from, int64_t to) const;
  Expr slice(int64_t number, int64_t start, int64_t length, int64_t step = 1) const;
  /// One position of an axis, without that axis.
  Expr at(int64_t number, int64_t index) const { return slice(number, index, 1).split(number, {}); }
  Expr flip(int64_t number) const { return slice(number, size(number) - 1, size(number), -1); }
  Expr expand(const Shape& to) const;
  Expr pad(int64_t number, int64_t before, int64_t after, double fill = 0) const;
  /// NumPy's `take`. Constant indices are checked, and cost nothing where they are evenly spaced.
  Expr take(int64_t number, Expr indices) const;

  Expr apply(ops::Function::Kind kind, double alpha = 0, double beta = 0) const;
  /// Keeps each of the resolved `over` axes, with size one.
  Expr reduce(ops::Reduce::Kind kind, const Shape& over) const;

 private:
  const Tensor& known() const;

  Graph* graph_ = nullptr;
  Value value_;
};

/// An operand of arithmetic. A number takes the other operand's type.
struct Term {
  Term(Expr value) : expr(value) {}      // NOLINT(google-explicit-constructor)
  Term(double value) : number(value) {}  // NOLINT(google-explicit-constructor)

  Expr expr;
  std::optional<double> number;
};

/// A primitive's first result.
Expr make(const Op& op, const std::vector<Expr>& inputs);
Expr constant(Graph& graph, Tensor tensor);
/// One number, broadcast.
Expr full(Graph& graph, const TensorType& type, double number);
/// An int64 vector.
Expr integers(Graph& graph, std::span<const int64_t> values);
/// 0, 1, … as an int64 vector.
Expr iota(Graph& graph, int64_t count);

// These broadcast as NumPy does.
Expr binary(ops::Binary::Kind kind, Term a, Term b);
Expr select(Expr condition, Term yes, Term no);
Expr matmul(Expr a, Expr b);
inline Expr operator+(Term a, Term b) { return binary(ops::Binary::Kind::Add, a, b); }
inline Expr operator-(Term a, Term b) { return binary(ops::Binary::Kind::Sub, a, b); }
inline Expr operator*(Term a, Term b) { return binary(ops::Binary::Kind::Mul, a, b); }
inline Expr operator/(Term a, Term b) { return binary(ops::Binary::Kind::Div, a, b); }
inline Expr minimum(Term a, Term b) { return binary(ops::Binary::Kind::Min, a, b); }
inline Expr maximum(Term a, Term b) { return binary(ops::Binary::Kind::Max, a, b); }
inline Expr equal(Term a, Term b) { return binary(ops::Binary::Kind::Equal, a, b); }
inline Expr less(Term a, Term b) { return binary(ops::Binary::Kind::Less, a, b); }
inline Expr at_most(Term a, Term b) { return binary(ops::Binary::Kind::LessOrEqual, a, b); }
inline Expr both(Term a, Term b) { return binary(ops::Binary::Kind::And, a, b); }
inline Expr negated(Expr condition) { return binary(ops::Binary::Kind::Xor, condition, 1); }

Expr concat(const std::vector<Expr>& parts, int64_t axis);
/// Joins along a new axis.
Expr stack(std::vector<Expr> parts, int64_t axis);

}  // namespace convlite::build
