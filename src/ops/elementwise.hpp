// Element-wise operators. Operands have one shape: broadcasting is an `Expand`, which gives strides of zero.
#pragma once

#include "ops/op.hpp"

namespace convlite::ops {

/// A function of one number. NaN passes through all of them.
struct Function {
  enum class Kind : int32_t {
    // Activations, which every backend can apply in an epilogue.
    Identity,
    Relu,
    LeakyRelu,    ///< alpha·x below zero
    Clip,         ///< min(max(x, alpha), beta)
    HardSigmoid,  ///< alpha·x + beta, clipped to [0, 1]
    HardSwish,    ///< x · HardSigmoid(x), with alpha 1/6 and beta 1/2
    Sigmoid,
    Tanh,
    Silu,
    Mish,
    Gelu,
    GeluTanh,
    // The rest.
    Elu,  ///< alpha·(eˣ − 1) below zero
    Softplus,
    Exp,
    Log,
    Sqrt,
    Reciprocal,
    Erf,
    Floor,
    Ceil,
    Round,  ///< ties to even
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    // These take integers too.
    Neg,
    Abs,
    Sign,
  };
  Kind kind = Kind::Identity;
  float alpha = 0;
  float beta = 0;

  auto attributes() const { return std::tie(kind, alpha, beta); }
  bool is_identity() const { return kind == Kind::Identity; }
  bool is_activation() const { return kind <= Kind::GeluTanh; }
  double reference(double x) const;
};

struct Unary {
  static constexpr std::string_view kName = "Unary";
  Function function;

  auto attributes() const { return std::tie(function); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// Both operands have one type. Integers wrap, and their division by zero gives zero.
struct Binary {
  static constexpr std::string_view kName = "Binary";
  enum class Kind : int32_t {
    Add,
    Sub,
    Mul,
    Div,  ///< truncates integers
    Min,  ///< NaN wins, in Max too
    Max,
    Pow,
    Mod,   ///< with the divisor's sign
    FMod,  ///< with the dividend's sign
    PRelu,
    // Integers and bool only.
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    // These give bool.
    Equal,
    Less,
    LessOrEqual,
  };
  Kind kind = Kind::Add;

  auto attributes() const { return std::tie(kind); }
  bool is_comparison() const { return kind >= Kind::Equal; }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// Input 1 where input 0 is true, else input 2.
struct Select {
  static constexpr std::string_view kName = "Select";

  static auto attributes() { return std::tie(); }
  static Types infer(InputTypes in);
  static void reference(const Tensors& in, const Tensors& out);
};

/// Changes the type, the strides or both. Floats truncate and saturate to integers, where NaN gives zero; integers
/// wrap.
struct Copy {
  static constexpr std::string_view kName = "Copy";
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1};
  DType to = DType::F32;

  auto attributes() const { return std::tie(to); }
  Types infer(InputTypes in) const { return {{to, in[0].shape}}; }
  static void reference(const Tensors& in, const Tensors& out) { copy_elements(in[0], out[0]); }
};

}  // namespace convlite::ops
