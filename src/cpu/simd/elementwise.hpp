// The element-wise operators, on blocks.
#pragma once

#include "cpu/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

/// Rows that follow each other without a gap are one long row, which has one tail.
template <class... Pitch>
HWY_INLINE Extent joined(Extent extent, Pitch... pitch) {
  return ((pitch == extent.columns) && ...) ? Extent{1, extent.rows * extent.columns} : extent;
}

template <class Function>
HWY_NOINLINE void map(Source in, Sink out, Extent extent, Function function) {
  for_each_vector(joined(extent, in.pitch, out.pitch), [=](int64_t row, int64_t column, auto lanes) CONVLITE_LAMBDA {
    lanes.store(function(lanes.load(in.data + row * in.pitch + column)), out.data + row * out.pitch + column);
  });
}

/// `values` where they are `good`, and `scalar(lane)` in the other lanes. A result never depends on its neighbours.
template <class Scalar>
HWY_INLINE Vector or_scalar(hn::Mask<Floats> good, Vector values, const Scalar& scalar) {
  if (hn::AllTrue(Floats(), good)) return values;
  float lanes[kLanes];
  for (int i = 0; i < kLanes; ++i) lanes[i] = scalar(i);
  return hn::IfThenElse(good, values, load(lanes));
}

/// The function's `values` while |x| is under `bound`, and its reference past that.
HWY_NOINLINE inline Vector or_reference(const ops::Function& function, Vector x, float bound, Vector values) {
  float lanes[kLanes];
  store(x, lanes);
  return or_scalar(hn::Abs(x) < splat(bound), values, [&](int i) { return float(function.reference(lanes[i])); });
}

inline void unary(const ops::Function& function, Source in, Sink out, Extent extent) {
  using enum ops::Function::Kind;
  constexpr float kWidestAngle = 100;
  const float alpha = function.alpha;
  const float beta = function.beta;
#define CONVLITE_CASE(kind, formula) \
  case kind:                         \
    return map(in, out, extent, [=](Vector x) CONVLITE_LAMBDA { return formula; })
  switch (function.kind) {
    CONVLITE_CASE(Identity, x);
    CONVLITE_CASE(Relu, at_least(zero(), x));
    CONVLITE_CASE(LeakyRelu, hn::IfThenElse(x < zero(), x * splat(alpha), x));
    CONVLITE_CASE(Clip, between(alpha, beta, x));
    CONVLITE_CASE(HardSigmoid, between(0, 1, polynomial(x, alpha, beta)));
    CONVLITE_CASE(HardSwish, at_least(splat(-3), x) * between(0, 6, x + splat(3)) * splat(1.0F / 6));
    CONVLITE_CASE(Sigmoid, sigmoid(x));
    CONVLITE_CASE(Tanh, tanh(x));
    CONVLITE_CASE(Silu, silu(x));
    CONVLITE_CASE(Mish, mish(x));
    CONVLITE_CASE(Gelu, gelu(x));
    CONVLITE_CASE(GeluTanh, gelu_tanh(x));
    CONVLITE_CASE(Elu, elu(alpha, x));
    CONVLITE_CASE(Softplus, softplus(x));
    CONVLITE_CASE(Exp, exp(x));
    CONVLITE_CASE(Log, log(x));
    CONVLITE_CASE(Sqrt, hn::Sqrt(x));
    CONVLITE_CASE(Reciprocal, splat(1) / x);
    CONVLITE_CASE(Erf, erf(x));
    CONVLITE_CASE(Floor, hn::Floor(x));
    CONVLITE_CASE(Ceil, hn::Ceil(x));
    CONVLITE_CASE(Round, hn::Round(x));
    CONVLITE_CASE(Sin, or_reference(function, x, kWidestAngle, hn::Sin(Floats(), x)));
    CONVLITE_CASE(Cos, or_reference(function, x, kWidestAngle, hn::Cos(Floats(), x)));
    CONVLITE_CASE(Atan, or_reference(function, x, kInfinity, hn::Atan(Floats(), x)));
    CONVLITE_CASE(Neg, hn::Neg(x));
    CONVLITE_CASE(Abs, hn::Abs(x));
    CONVLITE_CASE(Sign, hn::IfThenElse(hn::Abs(x) > zero(), hn::CopySignToAbs(splat(1), x), x));
    default:
      return map(in, out, extent, [=](Vector x) CONVLITE_LAMBDA { return or_reference(function, x, 0, x); });
  }
#undef CONVLITE_CASE
}

template <class Function>
HWY_NOINLINE void zip(Source a, Source b, Sink out, Extent extent, Function function) {
  for_each_vector(
      joined(extent, a.pitch, b.pitch, out.pitch), [=](int64_t row, int64_t column, auto lanes) CONVLITE_LAMBDA {
        lanes.store(function(lanes.load(a.data + row * a.pitch + column), lanes.load(b.data + row * b.pitch + column)),
                    out.data + row * out.pitch + column);
      });
}

/// Squares are common and quick, and moderate fractional powers of positive numbers lose little as exponentials. The
/// others go to the C library.
inline Vector power(Vector base, Vector exponent) {
  const auto is_plain = hn::Or(exponent == splat(2), exponent == zero());
  const Vector plain = hn::IfThenElse(exponent == zero(), splat(1), base * base);
  if (hn::AllTrue(Floats(), is_plain)) return plain;
  const Vector logarithm = exponent * log(base);
  const auto is_moderate = hn::And(hn::Abs(logarithm) < splat(4), exponent > hn::Floor(exponent));
  float bases[kLanes];
  float exponents[kLanes];
  store(base, bases);
  store(exponent, exponents);
  return or_scalar(hn::Or(is_plain, is_moderate), hn::IfThenElse(is_plain, plain, Exponential(logarithm).value()),
                   [&](int i) { return std::pow(bases[i], exponents[i]); });
}

inline void binary(ops::Binary::Kind kind, Source left, Source right, Sink out, Extent extent) {
  using enum ops::Binary::Kind;
#define CONVLITE_CASE(kind, formula) \
  case kind:                         \
    return zip(left, right, out, extent, [](Vector a, Vector b) CONVLITE_LAMBDA { return formula; })
  switch (kind) {
    CONVLITE_CASE(Add, a + b);
    CONVLITE_CASE(Sub, a - b);
    CONVLITE_CASE(Mul, a * b);
    CONVLITE_CASE(Div, a / b);
    CONVLITE_CASE(Min, smaller(a, b));
    CONVLITE_CASE(Max, larger(a, b));
    CONVLITE_CASE(Pow, power(a, b));
    CONVLITE_CASE(PRelu, hn::IfThenElse(a < zero(), a * b, a));
    CONVLITE_CASE(And, a * b);
    CONVLITE_CASE(Or, hn::Max(a, b));
    CONVLITE_CASE(Xor, hn::Abs(a - b));
    CONVLITE_CASE(Equal, hn::IfThenElseZero(a == b, splat(1)));
    CONVLITE_CASE(Less, hn::IfThenElseZero(a < b, splat(1)));
    CONVLITE_CASE(LessOrEqual, hn::IfThenElseZero(a <= b, splat(1)));
    default:
      return;
  }
#undef CONVLITE_CASE
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
