// Arithmetic, comparisons, activations and casts.
#include "formats/onnx/operators/activations.hpp"

namespace convlite::onnx {
namespace {

using Arithmetic = ops::Binary::Kind;

/// Its square vanishes beside it in every float type.
constexpr double kNegligible = 1e-17;

template <Function kKind>
Results unary(const Operands& in) {
  return in[0].apply(kKind);
}

template <Arithmetic kKind>
Results binary(const Operands& in) {
  return build::binary(kKind, in[0], in[1]);
}

Expr fold(Arithmetic kind, const Operands& in) {
  Expr result = in[0];
  for (int i = 1; i < in.size(); ++i) result = build::binary(kind, result, in[i]);
  return result;
}

template <Arithmetic kKind>
Results variadic(const Operands& in) {
  return fold(kKind, in);
}

Formula with_constants(Function kind, double alpha, double beta = 0) {
  return [=](const Operands& in) { return in[0].apply(kind, alpha, beta); };
}

Results identity(const Operands& in) { return in[0]; }
Results mean(const Operands& in) { return fold(Arithmetic::Add, in) / in.size(); }
Results greater(const Operands& in) { return less(in[1], in[0]); }
Results greater_or_equal(const Operands& in) { return at_most(in[1], in[0]); }
Results logical_not(const Operands& in) { return negated(in[0]); }
Results where(const Operands& in) { return select(in[0], in[1], in[2]); }
Results is_nan(const Operands& in) { return negated(equal(in[0], in[0])); }
Results relu(const Operands& in) { return is_float(in[0].dtype()) ? in[0].apply(Function::Relu) : maximum(in[0], 0); }
Results soft_sign(const Operands& in) { return softsign(in[0]); }

/// Near zero these two go through the hyperbolic functions, which keep the bits that adding one would lose.
Results expm1(const Operands& in) {
  const Expr x = in[0].widened();
  const Expr grown = x.apply(Function::Exp);
  const Expr size = x.apply(Function::Abs);
  return select(less(size, kNegligible), x,
                select(less(size, 1), (x / 2).apply(Function::Tanh) * (grown + 1), grown - 1))
      .cast(in[0].dtype());
}

Results log1p(const Operands& in) {
  const Expr x = in[0].widened();
  const Expr size = x.apply(Function::Abs);
  const Expr near_zero = (x / (x + 2)).apply(Function::Atanh) * 2;
  return select(less(size, kNegligible), x, select(less(size, 0.5), near_zero, (x + 1).apply(Function::Log)))
      .cast(in[0].dtype());
}

Results bitwise_not(const Operands& in) {
  const Expr ones = build::integers(in.graph, Integers{-1}).reshape({}).cast(in[0].dtype());
  return build::binary(Arithmetic::Xor, in[0], ones);
}

Results power(const Operands& in) {
  const Expr x = in[0];
  if (in[1].constant() != nullptr && in[1].count() == 1 && in[1].rank() <= x.rank()) {
    if (in[1].real() == 2) return x * x;
    if (in[1].real() == 3) return x * x * x;
  }
  const DType common = is_float(in[1].dtype()) && !is_float(x.dtype()) ? DType::F64 : x.dtype();
  return build::binary(Arithmetic::Pow, x.cast(common), in[1].cast(common)).cast(x.dtype());
}

Formula mod(NodeSpec& node) {
  return node.flag("fmod") ? Formula(binary<Arithmetic::FMod>) : Formula(binary<Arithmetic::Mod>);
}

Formula bit_shift(NodeSpec& node) {
  return node.choice("direction", {"LEFT", "RIGHT"}) == 0 ? Formula(binary<Arithmetic::ShiftLeft>)
                                                          : Formula(binary<Arithmetic::ShiftRight>);
}

Formula is_inf(NodeSpec& node) {
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  return [=](const Operands& in) {
    if (negative && positive) return equal(in[0].apply(Function::Abs), kInfinity);
    return negative || positive ? equal(in[0], positive ? kInfinity : -kInfinity) : less(in[0], in[0]);
  };
}

Formula clip(NodeSpec& node) {
  if (node.opset < 11) return with_constants(Function::Clip, node.real("min", -kInfinity), node.real("max", kInfinity));
  return [](const Operands& in) {
    const auto is_fixed = [](Expr bound) { return !bound || bound.constant() != nullptr; };
    Expr x = in[0];
    if (is_float(x.dtype()) && x.dtype() != DType::F64 && is_fixed(in[1]) && is_fixed(in[2])) {
      return x.apply(Function::Clip, in[1] ? in[1].real() : -kInfinity, in[2] ? in[2].real() : kInfinity);
    }
    if (in[1]) x = maximum(x, in[1].reshape({}));
    return in[2] ? minimum(x, in[2].reshape({})) : x;
  };
}

Formula leaky_relu(NodeSpec& node) { return with_constants(Function::LeakyRelu, node.real("alpha", 0.01)); }
Formula elu(NodeSpec& node) { return with_constants(Function::Elu, node.real("alpha", 1)); }

Formula hard_sigmoid(NodeSpec& node) {
  return with_constants(Function::HardSigmoid, node.real("alpha", 0.2), node.real("beta", 0.5));
}

Formula prelu(NodeSpec& node) {
  return [per_channel = node.opset < 7](const Operands& in) {
    const Expr slope = per_channel && in[1].count() > 1 ? in[1].along(1, in[0].rank()) : in[1];
    if (slope.constant() != nullptr && slope.count() == 1 && slope.dtype() == DType::F32) {
      return in[0].apply(Function::LeakyRelu, slope.real());
    }
    return build::binary(Arithmetic::PRelu, in[0], slope.expand(in[0].shape()));
  };
}

Formula selu(NodeSpec& node) {
  const double alpha = node.real("alpha", 1.6732632423543772);
  const double gamma = node.real("gamma", 1.0507009873554805);
  return [=](const Operands& in) { return in[0].apply(Function::Elu, alpha) * gamma; };
}

Formula celu(NodeSpec& node) {
  const double alpha = node.real("alpha", 1);
  return [=](const Operands& in) {
    return select(less(in[0], 0), ((in[0].widened() / alpha).apply(Function::Exp) - 1).cast(in[0].dtype()) * alpha,
                  in[0]);
  };
}

Formula thresholded_relu(NodeSpec& node) {
  return [alpha = node.real("alpha", 1)](const Operands& in) { return thresholded(in[0], alpha); };
}

Formula shrink(NodeSpec& node) {
  const double bias = node.real("bias", 0);
  const double limit = node.real("lambd", 0.5);
  return [=](const Operands& in) {
    const Expr x = is_float(in[0].dtype()) ? in[0] : in[0].cast(DType::F64);
    return select(less(x, -limit), x + bias, select(less(limit, x), x - bias, 0)).cast(in[0].dtype());
  };
}

Function gelu_kind(NodeSpec& node) {
  return node.choice("approximate", {"none", "tanh"}) == 0 ? Function::Gelu : Function::GeluTanh;
}

Formula gelu(NodeSpec& node) { return with_constants(gelu_kind(node), 0); }

Formula geglu(NodeSpec& node) {
  return [kind = gelu_kind(node)](const Operands& in) { return in[0].apply(kind) * in[1]; };
}

template <Function kKind>
Results bias_gelu(const Operands& in) {
  return (in[1] ? in[0] + in[1] : in[0]).apply(kKind);
}

/// x·sigmoid(alpha·x), times a second input if there is one.
Formula swish_of(double alpha) {
  return [=](const Operands& in) {
    const Expr y = alpha == 1 ? in[0].apply(Function::Silu) : in[0] * (in[0] * alpha).apply(Function::Sigmoid);
    return in[1] ? y * in[1] : y;
  };
}

Formula swish(NodeSpec& node) { return swish_of(node.real("alpha", 1)); }
Formula quick_gelu(NodeSpec& node) { return swish_of(node.real("alpha", 1.702)); }

Formula cast(NodeSpec& node) {
  node.ignore({"saturate", "round_mode"});  // These concern only the 8-bit floats.
  const DType to = element_type(node.integer("to"));
  return [=](const Operands& in) { return in[0].cast(to); };
}

Formula cast_like(NodeSpec& node) {
  node.ignore({"saturate", "round_mode"});
  return [](const Operands& in) { return in[0].cast(in[1].dtype()); };
}

Formula dropout(NodeSpec& node) {
  node.ignore({"ratio", "seed", "is_test"});
  return [mask_is_bool = node.opset >= 10](const Operands& in) -> Results {
    if (in[2] && in[2].integer() != 0 && (!in[1] || in[1].real() != 0)) {
      fail(ErrorCode::Unsupported, "training mode is not supported");
    }
    return {in[0], full(in.graph, {mask_is_bool ? DType::Bool : in[0].dtype(), in[0].shape()}, 1)};
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"Abs", 1, unary<Function::Abs>},
    {"Acos", 1, unary<Function::Acos>},
    {"Acosh", 1, unary<Function::Acosh>},
    {"Add", 2, binary<Arithmetic::Add>},
    {"And", 2, binary<Arithmetic::And>},
    {"Asin", 1, unary<Function::Asin>},
    {"Asinh", 1, unary<Function::Asinh>},
    {"Atan", 1, unary<Function::Atan>},
    {"Atanh", 1, unary<Function::Atanh>},
    {"BitShift", 2, bit_shift},
    {"BitwiseAnd", 2, binary<Arithmetic::And>},
    {"BitwiseNot", 1, bitwise_not},
    {"BitwiseOr", 2, binary<Arithmetic::Or>},
    {"BitwiseXor", 2, binary<Arithmetic::Xor>},
    {"Cast", 1, cast},
    {"CastLike", 2, cast_like},
    {"Ceil", 1, unary<Function::Ceil>},
    {"Celu", 1, celu},
    {"Clip", 3, clip},
    {"Cos", 1, unary<Function::Cos>},
    {"Cosh", 1, unary<Function::Cosh>},
    {"Div", 2, binary<Arithmetic::Div>},
    {"Dropout", 3, dropout},
    {"Elu", 1, elu},
    {"Equal", 2, binary<Arithmetic::Equal>},
    {"Erf", 1, unary<Function::Erf>},
    {"Exp", 1, unary<Function::Exp>},
    {"Expm1", 1, expm1},
    {"Floor", 1, unary<Function::Floor>},
    {"GeGLU", 2, geglu},
    {"Gelu", 1, gelu},
    {"Greater", 2, greater},
    {"GreaterOrEqual", 2, greater_or_equal},
    {"HardSigmoid", 1, hard_sigmoid},
    {"HardSwish", 1, unary<Function::HardSwish>},
    {"Identity", 1, identity},
    {"IsInf", 1, is_inf},
    {"IsNaN", 1, is_nan},
    {"LeakyRelu", 1, leaky_relu},
    {"Less", 2, binary<Arithmetic::Less>},
    {"LessOrEqual", 2, binary<Arithmetic::LessOrEqual>},
    {"Log", 1, unary<Function::Log>},
    {"Log1p", 1, log1p},
    {"Max", kAnyCount, variadic<Arithmetic::Max>},
    {"Mean", kAnyCount, mean},
    {"Min", kAnyCount, variadic<Arithmetic::Min>},
    {"Mish", 1, unary<Function::Mish>},
    {"Mod", 2, mod},
    {"Mul", 2, binary<Arithmetic::Mul>},
    {"Neg", 1, unary<Function::Neg>},
    {"Not", 1, logical_not},
    {"Or", 2, binary<Arithmetic::Or>},
    {"PRelu", 2, prelu},
    {"Pow", 2, power},
    {"Reciprocal", 1, unary<Function::Reciprocal>},
    {"Relu", 1, relu},
    {"Round", 1, unary<Function::Round>},
    {"Selu", 1, selu},
    {"Shrink", 1, shrink},
    {"Sigmoid", 1, unary<Function::Sigmoid>},
    {"Sign", 1, unary<Function::Sign>},
    {"Sin", 1, unary<Function::Sin>},
    {"Sinh", 1, unary<Function::Sinh>},
    {"Softplus", 1, unary<Function::Softplus>},
    {"Softsign", 1, soft_sign},
    {"Sqrt", 1, unary<Function::Sqrt>},
    {"Sub", 2, binary<Arithmetic::Sub>},
    {"Sum", kAnyCount, variadic<Arithmetic::Add>},
    {"SwiGLU", 2, swish},
    {"Swish", 1, swish},
    {"Tan", 1, unary<Function::Tan>},
    {"Tanh", 1, unary<Function::Tanh>},
    {"ThresholdedRelu", 1, thresholded_relu},
    {"Where", 3, where},
    {"Xor", 2, binary<Arithmetic::Xor>},
    {"com.microsoft.BiasGelu", 2, bias_gelu<Function::Gelu>},
    {"com.microsoft.FastGelu", 2, bias_gelu<Function::GeluTanh>},
    {"com.microsoft.Gelu", 1, unary<Function::Gelu>},
    {"com.microsoft.QuickGelu", 1, quick_gelu},
});

}  // namespace

Rows elementwise_rows() { return kRows; }

}  // namespace convlite::onnx
