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

inline void unary(const ops::Function& function, Source in, Sink out, Extent extent) {
  using enum ops::Function::Kind;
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
    CONVLITE_CASE(Neg, hn::Neg(x));
    CONVLITE_CASE(Abs, hn::Abs(x));
    CONVLITE_CASE(Sign, hn::IfThenElse(hn::Abs(x) > zero(), hn::CopySignToAbs(splat(1), x), x));
    default:
      return;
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

/// Squares are common and quick. The other powers go to the C library, lane by lane.
inline Vector power(Vector base, Vector exponent) {
  if (hn::AllTrue(Floats(), hn::Or(exponent == splat(2), hn::And(exponent == zero(), base == zero())))) {
    return hn::IfThenElse(exponent == zero(), splat(1), base * base);
  }
  float bases[kLanes];
  float exponents[kLanes];
  store(base, bases);
  store(exponent, exponents);
  for (int i = 0; i < kLanes; ++i) bases[i] = std::pow(bases[i], exponents[i]);
  return load(bases);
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
    default:
      return;
  }
#undef CONVLITE_CASE
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
