#include "graph/expr.hpp"

#include <numeric>

#include "core/axes.hpp"
#include "graph/network.hpp"
#include "ops/indexing.hpp"

namespace convlite::build {
namespace {

void limit_table(int64_t count) {
  if (count > kMostTableEntries) {
    fail(ErrorCode::Unsupported, "it needs a table of ", count, " entries, and the limit is ", kMostTableEntries);
  }
}

Expr resolved(const Term& term, const Term& other) {
  return term.number ? full(other.expr.graph(), {other.expr.dtype(), {}}, *term.number) : term.expr;
}

Values values_of(const std::vector<Expr>& exprs) {
  Values values;
  for (const Expr& expr : exprs) values.push_back(expr.value());
  return values;
}

/// The constant `indices` of an axis as a slice, if they are evenly spaced.
Expr as_slice(Expr x, int axis, std::vector<int64_t> indices) {
  const int64_t size = x.size(axis);
  for (int64_t& index : indices) {
    require(index >= -size && index < size, "index ", index, " is outside axis ", axis, " of ", x.shape());
    if (index < 0) index += size;
  }
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  if (std::ranges::adjacent_find(indices, [&](int64_t a, int64_t b) { return b - a != step; }) != indices.end())
    return {};
  return x.slice(axis, indices.empty() ? 0 : indices[0], int64_t(indices.size()), step);
}

}  // namespace

Graph& Expr::graph() const {
  require(bool(value_), "a required input is missing");
  return *graph_;
}

Shape Expr::axes(std::span<const int64_t> numbers) const {
  Shape result;
  for (const int64_t number : numbers) {
    require(std::ranges::count(result, axis(number)) == 0, "axis ", number, " is named twice");
    result.push_back(axis(number));
  }
  return result;
}

Expr Expr::with_rank(int expected, std::string_view name) const {
  require(rank() == expected, name, " ", shape(), " must have ", expected, expected == 1 ? " axis" : " axes");
  return *this;
}

const Tensor& Expr::known() const {
  limit_table(count());
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass): it is no failure, and must pass the handlers of failures.
  if (constant() == nullptr) throw Deferral{value_};
  return *constant();
}

std::vector<int64_t> Expr::integers() const { return known().integers(); }

std::vector<double> Expr::reals() const { return known().reals(); }

int64_t Expr::integer() const {
  require(count() == 1, "an input of shape ", shape(), " must hold one number");
  return integers()[0];
}

double Expr::real() const {
  require(count() == 1, "an input of shape ", shape(), " must hold one number");
  return reals()[0];
}

Expr Expr::cast(DType to) const { return {graph(), build::cast(graph(), value_, to)}; }

Expr Expr::widened() const {
  const bool may_be_narrow = is_half(dtype()) || (dtype() == DType::F32 && constant() == nullptr);
  return may_be_narrow ? make(ops::Copy{DType::F32}, {*this}) : *this;
}

Expr Expr::filled(double number) const { return full(graph(), {dtype(), shape()}, number); }

Expr Expr::reshape(const Shape& to) const { return {graph(), build::reshape(graph(), value_, to)}; }

Expr Expr::merge(int first, int last) const {
  require(first <= last && last <= rank(), "input ", shape(), " must have at least ", std::max(first, last), " axes");
  return reshape(spliced(shape(), first, last, {shape().sub(first, last).count()}));
}

Expr Expr::split(int64_t number, const Shape& sizes) const {
  return reshape(spliced(shape(), axis(number), axis(number) + 1, sizes));
}

Expr Expr::unsqueeze(int64_t number) const {
  const int position = resolve_axis(number, rank() + 1);
  return reshape(spliced(shape(), position, position, {1}));
}

Expr Expr::along(int number, int total) const {
  return reshape(Shape::filled(total, 1).with(resolve_axis(number, total), count()));
}

Expr Expr::transpose(const Shape& order) const { return {graph(), build::transpose(graph(), value_, order)}; }

Expr Expr::move_axis(int64_t from, int64_t to) const {
  const Shape order = spliced(axes_from(0, rank()), axis(from), axis(from) + 1, {});
  return transpose(spliced(order, axis(to), axis(to), {axis(from)}));
}

Expr Expr::slice(int64_t number, int64_t start, int64_t length, int64_t step) const {
  return {graph(), build::slice(graph(), value_, axis(number), start, length, step)};
}

Expr Expr::expand(const Shape& to) const { return {graph(), build::expand(graph(), value_, to)}; }

Expr Expr::pad(int64_t number, int64_t before, int64_t after, double fill) const {
  return {graph(), build::pad(graph(), value_, axis(number), before, after, fill)};
}

Expr Expr::take(int64_t number, Expr indices) const {
  const int over = axis(number);
  require(!is_float(indices.dtype()), "indices are ", indices.dtype(), ", not integers");
  Expr result = indices.constant() != nullptr ? as_slice(*this, over, indices.integers()) : Expr{};
  if (!result) {
    const Expr spread = indices.cast(DType::I64).along(over, rank()).expand(shape().with(over, indices.count()));
    result = make(ops::Gather{over}, {*this, spread});
  }
  return result.split(over, indices.shape());
}

Expr Expr::apply(ops::Function::Kind kind, double alpha, double beta) const {
  return {graph(), unary(graph(), {kind, float(alpha), float(beta)}, value_)};
}

Expr Expr::reduce(ops::Reduce::Kind kind, const Shape& over) const {
  return {graph(), build::reduce(graph(), kind, value_, over)};
}

Expr make(const Op& op, const std::vector<Expr>& inputs) {
  Graph& graph = inputs.at(0).graph();
  return {graph, graph.add(op, values_of(inputs))};
}

Expr constant(Graph& graph, Tensor tensor) { return {graph, graph.add_constant(std::move(tensor))}; }

Expr full(Graph& graph, const TensorType& type, double number) {
  return Expr(graph, scalar(graph, type.dtype, number)).expand(type.shape);
}

Expr integers(Graph& graph, std::span<const int64_t> values) {
  return constant(graph, Tensor::from_integers({DType::I64, {int64_t(values.size())}}, values));
}

Expr iota(Graph& graph, int64_t count) {
  limit_table(count);
  const Tensor tensor = Tensor::empty({DType::I64, {count}});
  std::iota(tensor.as<int64_t>(), tensor.as<int64_t>() + count, 0);
  return constant(graph, tensor);
}

Expr binary(ops::Binary::Kind kind, Term a, Term b) {
  const Expr left = resolved(a, b);
  return {left.graph(), binary(left.graph(), kind, left.value(), resolved(b, a).value())};
}

Expr select(Expr condition, Term yes, Term no) {
  const Expr a = resolved(yes, no);
  const Expr b = resolved(no, yes);
  const Shape shape = broadcast(condition.shape(), broadcast(a.shape(), b.shape()));
  return make(ops::Select{}, {condition.expand(shape), a.expand(shape), b.expand(shape)});
}

Expr matmul(Expr a, Expr b) { return {a.graph(), matmul(a.graph(), a.value(), b.value())}; }

Expr concat(const std::vector<Expr>& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  return {parts[0].graph(), concat(parts[0].graph(), values_of(parts), parts[0].axis(axis))};
}

Expr stack(std::vector<Expr> parts, int64_t axis) {
  for (Expr& part : parts) part = part.unsqueeze(axis);
  return concat(parts, axis);
}

}  // namespace convlite::build
