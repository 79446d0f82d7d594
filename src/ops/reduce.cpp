#include "ops/reduce.hpp"

#include <cmath>
#include <limits>
#include "core/axes.hpp"

namespace convlite::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double identity_of(Reduce::Kind kind) {
  using enum Reduce::Kind;
  return kind == Max ? -kInfinity : kind == Min ? kInfinity : kind == Product ? 1 : 0;
}

double combine_reals(Reduce::Kind kind, double total, double x) {
  using enum Reduce::Kind;
  if (kind == Max || kind == Min) return std::isnan(x) || (kind == Max ? x > total : x < total) ? x : total;
  return kind == Product ? total * x : total + x;
}

int64_t combine_integers(Reduce::Kind kind, bool is_signed, int64_t total, int64_t x) {
  using enum Reduce::Kind;
  if (kind == Max || kind == Min)
    return (is_signed ? x > total : uint64_t(x) > uint64_t(total)) == (kind == Max) ? x : total;
  return int64_t(kind == Product ? uint64_t(total) * uint64_t(x) : uint64_t(total) + uint64_t(x));
}

}  // namespace

Types Reduce::infer(InputTypes in) const {
  require_axis(in[0].shape, axis);
  return {{in[0].dtype, in[0].shape.with(axis, 1)}};
}

void Reduce::reference(const Tensors& in, const Tensors& out) const {
  const Tensor& x = in[0];
  const int64_t length = x.shape[axis];
  const int64_t divisor = kind == Kind::Mean ? length : 1;
  for_each_index(out[0].shape, [&](const Shape& at) {
    if (is_float(x.dtype) || length == 0) {
      double total = identity_of(kind);
      for (int64_t i = 0; i < length; ++i) total = combine_reals(kind, total, x.real(at.with(axis, i)));
      return out[0].set_real(at, x.dtype == DType::Bool ? double(total > 0) : total / double(divisor));
    }
    int64_t total = x.integer(at);
    for (int64_t i = 1; i < length; ++i) {
      total = combine_integers(kind, is_signed_integer(x.dtype), total, x.integer(at.with(axis, i)));
    }
    out[0].set_integer(at, total / divisor);
  });
}

Types Softmax::infer(InputTypes in) const {
  require_axis(in[0].shape, axis);
  require(is_float(in[0].dtype), "input is ", in[0].dtype, ", not a float type");
  require(temperature > 0, "temperature ", temperature, " must be positive");
  return {in[0]};
}

void Softmax::reference(const Tensors& in, const Tensors& out) const {
  const int64_t length = in[0].shape[axis];
  for_each_index(in[0].shape.with(axis, 1), [&](const Shape& at) {
    double largest = -kInfinity;
    for (int64_t i = 0; i < length; ++i) largest = std::max(largest, in[0].real(at.with(axis, i)));
    const auto exponent = [&](int64_t i) { return (in[0].real(at.with(axis, i)) - largest) / temperature; };
    double excess = -1;  // The sum less the largest term, which is one and would swamp the others' bits.
    for (int64_t i = 0; i < length; ++i) excess += exponent(i) == 0 ? 1 : 0;
    for (int64_t i = 0; i < length; ++i) excess += exponent(i) == 0 ? 0 : std::exp(exponent(i));
    for (int64_t i = 0; i < length; ++i) {
      out[0].set_real(at.with(axis, i),
                      logarithm ? exponent(i) - std::log1p(excess) : std::exp(exponent(i)) / (1 + excess));
    }
  });
}

}  // namespace convlite::ops
