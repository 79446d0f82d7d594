#include "ops/elementwise.hpp"

#include <cmath>
#include <numbers>

namespace convlite::ops {
namespace {

double clip(double x, double low, double high) { return std::min(std::max(x, low), high); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
/// x times a gate that vanishes at minus infinity, where the product is zero and not NaN.
double gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }

template <class T>
bool compare(Binary::Kind kind, T a, T b) {
  return kind == Binary::Kind::Equal ? a == b : kind == Binary::Kind::Less ? a < b : a <= b;
}

template <class T>
T with_divisor_sign(T remainder, T divisor) {
  return remainder != 0 && (remainder < T{}) != (divisor < T{}) ? remainder + divisor : remainder;
}

double apply_to_reals(Binary::Kind kind, double a, double b) {
  using enum Binary::Kind;
  switch (kind) {
    case Add:
      return a + b;
    case Sub:
      return a - b;
    case Mul:
      return a * b;
    case Div:
      return a / b;
    case Min:
      return std::isnan(b) ? b : std::min(a, b);
    case Max:
      return std::isnan(b) ? b : std::max(a, b);
    case Pow:
      return std::pow(a, b);
    case Mod:
      return with_divisor_sign(std::fmod(a, b), b);
    case FMod:
      return std::fmod(a, b);
    case PRelu:
      return a < 0 ? a * b : a;
    default:
      return compare(kind, a, b) ? 1 : 0;
  }
}

uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) result *= (exponent & 1) != 0 ? base : 1;
  return result;
}

/// `T` is int64_t or uint64_t. Arithmetic is unsigned, so that it wraps.
template <class T>
uint64_t apply_to_integers(Binary::Kind kind, T a, T b) {
  using enum Binary::Kind;
  const auto x = uint64_t(a);
  const auto y = uint64_t(b);
  const bool by_minus_one = std::is_signed_v<T> && b == T(-1);  // The lowest integer would trap.
  switch (kind) {
    case Add:
      return x + y;
    case Sub:
      return x - y;
    case Mul:
      return x * y;
    case Div:
      return b == 0 ? 0 : by_minus_one ? 0 - x : uint64_t(a / b);
    case Min:
      return std::min(a, b);
    case Max:
      return std::max(a, b);
    case Pow:
      return b >= T{} || a == 1 || a == T(-1) ? wrapping_power(x, y) : 0;
    case Mod:
      return b == 0 || by_minus_one ? 0 : with_divisor_sign<T>(a % b, b);
    case FMod:
      return b == 0 || by_minus_one ? 0 : a % b;
    case PRelu:
      return a < T{} ? x * y : x;
    case And:
      return x & y;
    case Or:
      return x | y;
    case Xor:
      return x ^ y;
    case ShiftLeft:
      return y < 64 ? x << y : 0;
    case ShiftRight:
      return y < 64 ? a >> y : a >> 63 >> 1;
    default:
      return compare(kind, a, b) ? 1 : 0;
  }
}

}  // namespace

double Function::reference(double x) const {
  using enum Kind;
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  switch (kind) {
    case Identity:
      return x;
    case Relu:
      return std::max(x, 0.0);
    case LeakyRelu:
      return x < 0 ? alpha * x : x;
    case Clip:
      return clip(x, alpha, beta);
    case HardSigmoid:
      return clip(alpha * x + beta, 0, 1);
    case HardSwish:
      return gated(x, clip(x / 6 + 0.5, 0, 1));
    case Sigmoid:
      return sigmoid(x);
    case Tanh:
      return std::tanh(x);
    case Silu:
      return gated(x, sigmoid(x));
    case Mish:
      return gated(x, std::tanh(softplus(x)));
    case Gelu:
      return gated(x, std::erfc(-x / sqrt2) / 2);
    case GeluTanh:
      return gated(x, sigmoid(2 * sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)));
    case Elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Softplus:
      return softplus(x);
    case Exp:
      return std::exp(x);
    case Log:
      return std::log(x);
    case Sqrt:
      return std::sqrt(x);
    case Reciprocal:
      return 1 / x;
    case Erf:
      return std::erf(x);
    case Floor:
      return std::floor(x);
    case Ceil:
      return std::ceil(x);
    case Round:
      return std::nearbyint(x);
    case Sin:
      return std::sin(x);
    case Cos:
      return std::cos(x);
    case Tan:
      return std::tan(x);
    case Asin:
      return std::asin(x);
    case Acos:
      return std::acos(x);
    case Atan:
      return std::atan(x);
    case Sinh:
      return std::sinh(x);
    case Cosh:
      return std::cosh(x);
    case Asinh:
      return std::asinh(x);
    case Acosh:
      return std::acosh(x);
    case Atanh:
      return std::atanh(x);
    case Neg:
      return -x;
    case Abs:
      return std::abs(x);
    case Sign:
      return x > 0 ? 1 : x < 0 ? -1 : x;
  }
  fail(ErrorCode::Internal, "unknown function ", kind);
}

Types Unary::infer(InputTypes in) const {
  require(is_float(in[0].dtype) || function.kind >= Function::Kind::Neg, "input is ", in[0].dtype,
          ", not a float type");
  return {in[0]};
}

void Unary::reference(const Tensors& in, const Tensors& out) const {
  for_each_index(out[0].shape, [&](const Shape& at) {
    const double x = in[0].real(at);
    if (is_float(in[0].dtype) || function.kind == Function::Kind::Sign)
      return out[0].set_real(at, function.reference(x));
    const auto bits = uint64_t(in[0].integer(at));
    out[0].set_integer(at, int64_t(function.kind == Function::Kind::Neg || x < 0 ? 0 - bits : bits));
  });
}

Types Binary::infer(InputTypes in) const {
  require(in[0] == in[1], "inputs ", in[0], " and ", in[1], " differ");
  require(!is_float(in[0].dtype) || kind < Kind::And || is_comparison(), "inputs are ", in[0].dtype, ", not integers");
  return {{is_comparison() ? DType::Bool : in[0].dtype, in[0].shape}};
}

void Binary::reference(const Tensors& in, const Tensors& out) const {
  const DType dtype = in[0].dtype;
  for_each_index(out[0].shape, [&](const Shape& at) {
    if (is_float(dtype)) return out[0].set_real(at, apply_to_reals(kind, in[0].real(at), in[1].real(at)));
    const int64_t a = in[0].integer(at);
    const int64_t b = in[1].integer(at);
    out[0].set_integer(at, int64_t(is_signed_integer(dtype) ? apply_to_integers<int64_t>(kind, a, b)
                                                            : apply_to_integers<uint64_t>(kind, a, b)));
  });
}

Types Select::infer(InputTypes in) {
  require(in[1] == in[2], "the choices ", in[1], " and ", in[2], " differ");
  const TensorType condition{DType::Bool, in[1].shape};
  require(in[0] == condition, "the condition is ", in[0], ", not ", condition);
  return {in[1]};
}

void Select::reference(const Tensors& in, const Tensors& out) {
  for_each_index(out[0].shape, [&](const Shape& at) {
    const Tensor& chosen = in[in[0].integer(at) != 0 ? 1 : 2];
    is_float(chosen.dtype) ? out[0].set_real(at, chosen.real(at)) : out[0].set_integer(at, chosen.integer(at));
  });
}

}  // namespace convlite::ops
