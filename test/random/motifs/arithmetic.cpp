// Element-wise operators, and the activations that exporters write out.
#include <numbers>

#include "motifs/motifs.hpp"

namespace convlite::test {
namespace {

using Function = ops::Function::Kind;
using Arithmetic = ops::Binary::Kind;

Expr divided(Sketch& sketch, Expr x, double divisor) {
  divisor = sketch.nearly(divisor);
  return sketch.dice.one_in(2) ? x / divisor : sketch.product(x, 1 / divisor);
}

/// x · gate / divisor, in any association.
Expr gated(Sketch& sketch, Expr x, Expr gate, double divisor) {
  switch (sketch.dice.below(3)) {
    case 0:
      return divided(sketch, sketch.product(x, gate), divisor);
    case 1:
      return sketch.product(divided(sketch, x, divisor), gate);
    default:
      return sketch.product(x, divided(sketch, gate, divisor));
  }
}

Expr relu6_gate(Sketch& sketch, Expr x) {
  const Expr shifted = sketch.sum(x, sketch.nearly(3));
  return shifted.apply(Function::Clip, sketch.misses(16) ? 1 : 0, sketch.misses(16) ? 4 : 6);
}

Expr tanh_gate(Sketch& sketch, Expr x) {
  const double slope = sketch.nearly(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  const double cubic = sketch.nearly(0.044715);
  const Expr inner = sketch.dice.one_in(2) ? sketch.sum(x, x * x * x * cubic) * slope : x * slope * (x * cubic * x + 1);
  return sketch.sum(inner.apply(Function::Tanh), sketch.nearly(1));
}

Expr written_activation(Sketch& sketch, Expr x) {
  const Expr inner = sketch.misses(12) ? sketch.partner(x) : x;
  const auto step = [&](Expr gate) { return sketch.dice.one_in(2) ? sketch.rounded(gate) : gate; };
  switch (sketch.dice.below(7)) {
    case 0:
      return sketch.product(x, step(inner.apply(sketch.misses() ? Function::Tanh : Function::Sigmoid)));
    case 1:
      return sketch.product(x, step(inner.apply(Function::Softplus)).apply(Function::Tanh));
    case 2:
      return sketch.product(x, step(inner.apply(Function::HardSigmoid, sketch.nearly(1.0 / 6), sketch.nearly(0.5))));
    case 3:
      return divided(sketch, relu6_gate(sketch, x), 6);
    case 4:
      return gated(sketch, x, relu6_gate(sketch, inner), 6);
    case 5:
      return gated(sketch, x, divided(sketch, inner, std::numbers::sqrt2).apply(Function::Erf) + sketch.nearly(1), 2);
    default:
      return gated(sketch, x, tanh_gate(sketch, inner), 2);
  }
}

Expr positive(Expr x) { return x.apply(Function::Abs) + 0.5; }

/// A scale or a shift, mostly by a constant along `axis`.
Expr affine(Sketch& sketch, Expr x, int axis) {
  Dice& dice = sketch.dice;
  if (sketch.misses()) axis = dice.below(x.rank());
  const int64_t count = dice.one_in(5) ? 1 : x.size(axis);
  const Arithmetic kind =
      dice.pick({Arithmetic::Add, Arithmetic::Add, Arithmetic::Mul, Arithmetic::Mul, Arithmetic::Sub, Arithmetic::Div});
  const Expr vector = kind == Arithmetic::Div ? sketch.fixed(x, {count}, 0.7, 1.5) * dice.pick({1, -1})
                      : sketch.misses(12)     ? sketch.variable({count}, x.dtype())
                                              : sketch.fixed(x, {count}, -1.5, 1.5);
  const Expr operand = vector.along(axis, x.rank());
  if (!dice.one_in(3)) return build::binary(kind, x, operand);
  return build::binary(kind, operand, kind == Arithmetic::Div ? positive(x) : x);
}

Expr batch_norm(Sketch& sketch, Expr x) {
  const auto vector = [&](double low, double high) { return sketch.fixed(x, {x.size(1)}, low, high).value(); };
  const Values statistics{vector(-1.5, 1.5), vector(-1, 1), vector(-1, 1), vector(0.5, 2)};
  return {sketch.graph,
          build::batch_norm(sketch.graph, x.value(), statistics[0], statistics[1], statistics[2], statistics[3], 1e-5)};
}

Expr any_function(Sketch& sketch, Expr x) {
  using enum Function;
  if (sketch.dice.one_in(2)) return x.apply(sketch.dice.pick({Elu, Softplus, Erf, Sin, Cos, Atan, Neg, Abs}), 0.7);
  if (sketch.dice.one_in(4)) return x.apply(Tanh).apply(Exp);
  return positive(x).apply(sketch.dice.pick({Log, Sqrt, Reciprocal}));
}

Expr any_arithmetic(Sketch& sketch, Expr x) {
  using enum Arithmetic;
  const Arithmetic kind = sketch.dice.pick({Add, Add, Sub, Mul, Mul, Div, Min, Max, PRelu});
  Expr other = sketch.dice.one_in(10) ? x : sketch.partner(x);
  if (sketch.dice.one_in(2)) std::swap(x, other);
  return build::binary(kind, x, kind == Div ? positive(other) : other);
}

/// Long ones pass the limits of what one kernel takes.
Expr element_wise_run(Sketch& sketch, Expr x) {
  for (int left = sketch.dice.pick({1, 1, 2, 2, 3, 4, 7, 12}); left > 0; --left) {
    x = sketch.dice.pick({any_function, any_arithmetic, any_arithmetic, activated})(sketch, x);
    if (sketch.dice.one_in(3)) x = sketch.rounded(x);
  }
  return x;
}

Expr activated_sum(Sketch& sketch, Expr x) {
  return activated(sketch, sketch.misses() ? x - sketch.partner(x) : sketch.sum(x, sketch.partner(x)));
}

Expr choice(Sketch& sketch, Expr x) {
  const Arithmetic kind = sketch.dice.pick({Arithmetic::Less, Arithmetic::LessOrEqual});
  const Expr condition = build::binary(kind, x, sketch.partner(x));
  if (sketch.dice.one_in(4)) sketch.keep(condition);
  return sketch.dice.one_in(4) ? condition.cast(x.dtype()) * x : build::select(condition, sketch.partner(x), x);
}

/// A few steps in another float type.
Expr converted(Sketch& sketch, Expr x) {
  if (sketch.dice.one_in(4)) return activated(sketch, x.cast(DType::F64) * 0.7).cast(x.dtype());
  const DType other = x.dtype() == DType::F32 ? sketch.dice.pick({DType::F16, DType::BF16}) : DType::F32;
  Expr y = sketch.dice.one_in(3) ? x.widened() : x.cast(other);
  if (sketch.dice.one_in(2)) y = activated(sketch, y);
  return sketch.dice.one_in(2) ? y.cast(x.dtype()) : y;
}

Expr scaled_first(Sketch& sketch, Expr x) { return activated(sketch, batch_norm(sketch, x)); }

}  // namespace

Expr activated(Sketch& sketch, Expr x) {
  using enum Function;
  Dice& dice = sketch.dice;
  switch (dice.below(10)) {
    case 0:
    case 1:
      return written_activation(sketch, x);
    case 2:
      return x.apply(LeakyRelu, dice.pick({0.1, 0.1, -0.5, 2.0}));
    case 3:
      return dice.one_in(2) ? x.apply(Clip, 0, 6) : x.apply(Clip, dice.real(-2, 0.3), dice.real(0.3, 2));
    case 4:
    case 5:
      return dice.one_in(8) ? x.apply(HardSigmoid, dice.pick({0.2, -0.3}), 0.5)
                            : x.apply(dice.pick({HardSwish, Sigmoid, Tanh, Silu, Mish, Gelu, GeluTanh}));
    default:
      return x.apply(Relu);
  }
}

Expr finished(Sketch& sketch, Expr x, int axis) {
  Dice& dice = sketch.dice;
  const auto add_residual = [&] { x = sketch.sum(dice.one_in(2) ? sketch.rounded(x) : x, sketch.partner(x)); };
  const std::array<std::function<void()>, 4> steps{
      [&] { x = axis == 1 && dice.one_in(2) ? batch_norm(sketch, x) : affine(sketch, x, axis); },
      [&] { x = activated(sketch, x); }, add_residual, [&] { x = activated(sketch, x); }};
  const bool is_usual = !dice.one_in(4);
  for (size_t i = 0; i < steps.size(); ++i) {
    if (dice.one_in(i < 2 ? 2 : 3)) steps[is_usual ? i : dice.below(steps.size())]();
  }
  return sketch.rounded(x);
}

Motifs arithmetic_motifs() {
  using enum Motif::Takes;
  return {{Any, 6, element_wise_run}, {Any, 4, written_activation}, {Any, 2, activated_sum},
          {Any, 1, choice},           {Any, 1, converted},          {Picture, 2, scaled_first}};
}

}  // namespace convlite::test
