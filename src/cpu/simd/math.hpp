// Functions from vector to vector, good to a few units in the last place. NaN passes through all of them.
#pragma once

#include "cpu/simd/vector.hpp"

// Needs the target that the header above has set.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

/// Highest power first.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// eˣ as scale·(1 + rest·slope), where the scale is a power of two. x must lie between `kLowest`, where the scale
/// becomes zero, and `kHighest`, where it becomes infinite.
struct Exponential {
  static constexpr float kLowest = -88;
  static constexpr float kHighest = 89;

  HWY_INLINE explicit Exponential(Vector x) {
    // Adding this rounds to an integer, and leaves it with the exponent's bias in the lowest bits.
    const Vector rounder = splat(0x1.8p23F + 127);
    const Vector rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
    const Vector power = rounded - rounder;
    scale = hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(Integers(), rounded)));
    rest = HWY_NATIVE_FMA ? hn::NegMulAdd(power, splat(std::numbers::ln2_v<float>), x)
                          : x - power * splat(0.693359375F) + power * splat(2.12194440e-4F);
    // Taylor's series, economised for |rest| ≤ ln 2 / 2.
    slope = polynomial(rest, 0.00836908F, 0.04187520F, 0.16666506F, 0.49999374F, 1.0F);
  }
  HWY_INLINE Vector mantissa() const { return hn::MulAdd(rest, slope, splat(1)); }
  HWY_INLINE Vector value() const { return mantissa() * scale; }
  HWY_INLINE Vector plus(float addend) const { return hn::MulAdd(mantissa(), scale, splat(addend)); }
  HWY_INLINE Vector minus_one() const { return hn::MulAdd(rest * slope, scale, scale - splat(1)); }

  Vector scale;
  Vector rest;
  Vector slope;
};

/// For x ≤ 0. Results too small to be normal numbers are zero.
HWY_INLINE Vector decay(Vector x) { return Exponential(at_least(splat(Exponential::kLowest), x)).value(); }

/// Squares the root at the ends of the range, which reaches the subnormal and the largest results.
HWY_INLINE Vector exp(Vector x) {
  const auto extreme = hn::Abs(x) > splat(80);
  const Vector y =
      Exponential(between(Exponential::kLowest, Exponential::kHighest, hn::IfThenElse(extreme, x * splat(0.5F), x)))
          .value();
  return hn::IfThenElse(extreme, y * y, y);
}

/// 1 + e⁻ˣ, which is infinite from −89 down.
HWY_INLINE Vector inverse_sigmoid(Vector x) {
  return Exponential(between(Exponential::kLowest, Exponential::kHighest, hn::Neg(x))).plus(1);
}

HWY_INLINE Vector sigmoid(Vector x) { return splat(1) / inverse_sigmoid(x); }

HWY_INLINE Vector silu(Vector x) {
  x = at_least(splat(-Exponential::kHighest), x);
  return x / Exponential(at_least(splat(Exponential::kLowest), hn::Neg(x))).plus(1);
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector grown = Exponential(at_most(splat(20), hn::Abs(x + x))).minus_one();
  return hn::CopySignToAbs(grown / (grown + splat(2)), x);
}

/// tanh(ln(1 + e)) is n / (n + 2) for n = e·(e + 2).
HWY_INLINE Vector mish(Vector x) {
  x = at_least(splat(Exponential::kLowest), x);
  const Vector e = Exponential(at_most(splat(20), x)).value();
  const Vector n = e * (e + splat(2));
  return x * (n / (n + splat(2)));
}

/// For x ≥ 0, to 1.5e-7: Abramowitz and Stegun, 7.1.26.
HWY_INLINE Vector erfc(Vector x) {
  const Vector t = splat(1) / hn::MulAdd(x, splat(0.3275911F), splat(1));
  return polynomial(t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F) * t *
         decay(hn::Neg(x) * x);
}

HWY_INLINE Vector erf(Vector x) {
  const Vector series = x * splat(2 * std::numbers::inv_sqrtpi_v<float>) *
                        polynomial(x * x, -1.0F / 1320, 1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F);
  return hn::IfThenElse(hn::Abs(x) < splat(0.5F), series, hn::CopySignToAbs(splat(1) - erfc(hn::Abs(x)), x));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector size = at_most(splat(20), hn::Abs(x));
  return hn::NegMulAdd(size * splat(0.5F), erfc(size * splat(1 / std::numbers::sqrt2_v<float>)), at_least(zero(), x));
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  constexpr float kGain = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  x = at_least(splat(-20), x);
  return x / inverse_sigmoid(x * polynomial(x * x, 0.044715F * kGain, kGain));
}

HWY_INLINE Vector elu(float alpha, Vector x) {
  return hn::IfThenElse(x < zero(), splat(alpha) * Exponential(between(Exponential::kLowest, 0, x)).minus_one(), x);
}

HWY_INLINE Vector softplus(Vector x) { return at_least(zero(), x) + hn::Log1p(Floats(), decay(hn::Neg(hn::Abs(x)))); }

/// Highway's logarithm takes only finite positive numbers.
HWY_INLINE Vector log(Vector x) {
  const Vector special = hn::IfThenElse(x == zero(), splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(x > zero(), x < splat(kInfinity)), hn::Log(Floats(), x), special);
}

// In these two, a NaN in either operand wins.
HWY_INLINE Vector larger(Vector a, Vector b) { return hn::IfThenElse(a == a, at_least(a, b), a); }
HWY_INLINE Vector smaller(Vector a, Vector b) { return hn::IfThenElse(a == a, at_most(a, b), a); }

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
