// Element-wise operators and reductions for the types and functions that are too rare to earn kernels of their own.
#include "cuda/kernels/any_type.cuh"

#include "cuda/kernels/map.cuh"
#include "cuda/kernels/table.hpp"
#include "ops/elementwise.hpp"
#include "ops/reduce.hpp"

namespace convlite::cuda {
namespace {

using Operation = ops::Binary::Kind;

/// x/(1 + e⁻ᶻ), and zero where the gate is shut.
__device__ double logistic_gate(double x, double z) {
  const double denominator = 1 + exp(-z);
  return isinf(denominator) ? 0 : x / denominator;
}

__device__ double bounded(double x, double low, double high) {
  const double raised = x < low ? low : x;
  return raised > high ? high : raised;
}

__device__ __noinline__ double soft_plus(double x) { return fmax(x, 0.0) + log1p(exp(-fabs(x))); }

__device__ double apply(const ops::Function& function, double x) {
  using Kind = ops::Function::Kind;
  constexpr double kFarBelowZero = -1e4;
  const double alpha = function.alpha;
  const double floored = x < kFarBelowZero ? kFarBelowZero : x;
  switch (function.kind) {
    case Kind::Identity:
      return x;
    case Kind::Relu:
      return x < 0 ? 0 : x;
    case Kind::LeakyRelu:
      return x * (x < 0 ? alpha : 1);
    case Kind::Clip:
      return bounded(x, alpha, function.beta);
    case Kind::HardSigmoid:
      return bounded(fma(alpha, x, double(function.beta)), 0, 1);
    case Kind::HardSwish:
      return floored * bounded(x + 3, 0, 6) / 6;
    case Kind::Sigmoid:
      return logistic_gate(1, x);
    case Kind::Tanh:
      return tanh(x);
    case Kind::Silu:
      return logistic_gate(x, x);
    case Kind::Mish:
      return floored * tanh(soft_plus(x));
    case Kind::Gelu:
      return floored * normcdf(x);
    case Kind::GeluTanh:
      return logistic_gate(x, 1.5957691216057308 * x * (1 + 0.044715 * x * x));
    case Kind::Elu:
      return x < 0 ? alpha * expm1(x) : x;
    case Kind::Softplus:
      return soft_plus(x);
    case Kind::Exp:
      return exp(x);
    case Kind::Log:
      return log(x);
    case Kind::Sqrt:
      return sqrt(x);
    case Kind::Reciprocal:
      return __drcp_rn(x);
    case Kind::Erf:
      return erf(x);
    case Kind::Floor:
      return floor(x);
    case Kind::Ceil:
      return ceil(x);
    case Kind::Round:
      return rint(x);
    case Kind::Sin:
      return sin(x);
    case Kind::Cos:
      return cos(x);
    case Kind::Tan:
      return tan(x);
    case Kind::Asin:
      return asin(x);
    case Kind::Acos:
      return acos(x);
    case Kind::Atan:
      return atan(x);
    case Kind::Sinh:
      return sinh(x);
    case Kind::Cosh:
      return cosh(x);
    case Kind::Asinh:
      return asinh(x);
    case Kind::Acosh:
      return acosh(x);
    case Kind::Atanh:
      return atanh(x);
    case Kind::Neg:
      return -x;
    case Kind::Abs:
      return fabs(x);
    default:
      return x == 0 || isnan(x) ? x : copysign(1.0, x);
  }
}

/// The operations that a reduction can use too.
__device__ double fold(Operation kind, double a, double b) {
  if (kind == Operation::Add) return a + b;
  if (kind == Operation::Mul) return a * b;
  return isnan(b) || (kind == Operation::Min ? b < a : b > a) ? b : a;
}

__device__ bool is_less(uint64_t a, uint64_t b, bool is_signed) { return is_signed ? int64_t(a) < int64_t(b) : a < b; }

__device__ uint64_t fold(Operation kind, uint64_t a, uint64_t b, bool is_signed) {
  if (kind == Operation::Add) return a + b;
  if (kind == Operation::Mul) return a * b;
  return is_less(b, a, is_signed) == (kind == Operation::Min) ? b : a;
}

__device__ double combine(Operation kind, double a, double b) {
  if (kind == Operation::Mod || kind == Operation::FMod) {
    const double rest = fmod(a, b);
    return kind == Operation::Mod && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
  switch (kind) {
    case Operation::Sub:
      return a - b;
    case Operation::Div:
      return a / b;
    case Operation::Pow:
      return pow(a, b);
    case Operation::PRelu:
      return a * (a < 0 ? b : 1);
    case Operation::Equal:
      return double(a == b);
    case Operation::Less:
      return double(a < b);
    case Operation::LessOrEqual:
      return double(a <= b);
    default:
      return fold(kind, a, b);
  }
}

/// Signed integers are in two's complement, and are divided by their magnitudes.
__device__ uint64_t combine(Operation kind, uint64_t a, uint64_t b, bool is_signed) {
  const bool a_negative = is_less(a, 0, is_signed);
  const bool b_negative = is_less(b, 0, is_signed);
  const auto negated_if = [](bool condition, uint64_t x) { return condition ? 0 - x : x; };
  if (kind == Operation::Div || kind == Operation::Mod || kind == Operation::FMod) {
    if (b == 0) return 0;
    const uint64_t quotient =
        negated_if(a_negative != b_negative, negated_if(a_negative, a) / negated_if(b_negative, b));
    const uint64_t rest = a - quotient * b;
    if (kind == Operation::Div) return quotient;
    return kind == Operation::Mod && rest != 0 && a_negative != b_negative ? rest + b : rest;
  }
  if (kind == Operation::Pow) {
    uint64_t product = b_negative && negated_if(a_negative, a) != 1 ? 0 : 1;
    for (; b != 0; b /= 2, a *= a) {
      if (b % 2 != 0) product *= a;
    }
    return product;
  }
  const uint64_t sign = a_negative ? ~uint64_t{0} : 0;
  switch (kind) {
    case Operation::Sub:
      return a - b;
    case Operation::PRelu:
      return a_negative ? a * b : a;
    case Operation::And:
      return a & b;
    case Operation::Or:
      return a | b;
    case Operation::Xor:
      return a ^ b;
    case Operation::ShiftLeft:
      return b < 64 ? a << b : 0;
    case Operation::ShiftRight:
      return sign ^ (b < 64 ? (sign ^ a) >> b : 0);
    case Operation::Equal:
      return uint64_t(a == b);
    case Operation::Less:
      return uint64_t(is_less(a, b, is_signed));
    case Operation::LessOrEqual:
      return uint64_t(!is_less(b, a, is_signed));
    default:
      return fold(kind, a, b, is_signed);
  }
}

struct AnyCopy {
  static constexpr int kOperands = 2;

  __device__ void operator()(const AnyArray* arrays, const int64_t* at) const {
    if (is_float(arrays[0].dtype) || is_float(arrays[1].dtype)) return arrays[0].set_real(at[0], arrays[1].real(at[1]));
    arrays[0].set_integer(at[0], arrays[1].integer(at[1]));
  }
};

struct AnyUnary {
  static constexpr int kOperands = 2;
  ops::Function function;

  __device__ void operator()(const AnyArray* arrays, const int64_t* at) const {
    using Kind = ops::Function::Kind;
    const double x = arrays[1].real(at[1]);
    if (is_float(arrays[0].dtype) || function.kind == Kind::Sign) return arrays[0].set_real(at[0], apply(function, x));
    const auto whole = uint64_t(arrays[1].integer(at[1]));
    arrays[0].set_integer(at[0], int64_t(function.kind == Kind::Abs && x >= 0 ? whole : 0 - whole));
  }
};

struct AnyBinary {
  static constexpr int kOperands = 3;
  Operation kind;

  __device__ void operator()(const AnyArray* arrays, const int64_t* at) const {
    const AnyArray& a = arrays[1];
    const AnyArray& b = arrays[2];
    if (is_float(a.dtype)) return arrays[0].set_real(at[0], combine(kind, a.real(at[1]), b.real(at[2])));
    arrays[0].set_integer(at[0],
                          int64_t(combine(kind, a.integer(at[1]), b.integer(at[2]), is_signed_integer(a.dtype))));
  }
};

/// One warp an output.
struct AnyReduce {
  static constexpr int kOperands = 2;
  Operation kind;
  double identity;
  int64_t length;
  int64_t stride;
  int64_t divisor;

  __device__ void operator()(const AnyArray* arrays, const int64_t* at) const {
    const AnyArray& x = arrays[1];
    const int lane = int(threadIdx.x % kWarpSize);
    const auto total = [&](auto start, auto read, auto join) {
      for (int64_t i = lane; i < length; i += kWarpSize) start = join(start, read(at[1] + i * stride));
      for (int mask = 1; mask < kWarpSize; mask *= 2) start = join(start, __shfl_xor_sync(~0U, start, mask));
      return start;
    };
    if (is_float(x.dtype) || length == 0) {
      const double result = total(
          identity, [&](int64_t i) { return x.real(i); }, [&](double a, double b) { return fold(kind, a, b); });
      if (lane == 0) arrays[0].set_real(at[0], x.dtype == DType::Bool ? double(result > 0) : result / double(divisor));
      return;
    }
    const uint64_t start = isinf(identity) ? x.integer(at[1]) : uint64_t(identity);
    const uint64_t result = total(
        start, [&](int64_t i) { return uint64_t(x.integer(i)); },
        [&](uint64_t a, uint64_t b) { return fold(kind, a, b, is_signed_integer(x.dtype)); });
    if (lane == 0) arrays[0].set_integer(at[0], int64_t(result) / divisor);
  }
};

template <class Function>
struct AnyMap {
  static constexpr int kThreadsEach = std::is_same_v<Function, AnyReduce> ? kWarpSize : 1;
  AnyArray arrays[Function::kOperands];
  Function function;
  Loop<Function::kOperands> loop;
};

template <class Function>
__global__ void __launch_bounds__(kBlockSize) any_type_kernel(const __grid_constant__ AnyMap<Function> map) {
  const int64_t number = thread_number() / AnyMap<Function>::kThreadsEach;
  const auto position = map.loop.at(number);
  ptx::join_chain();
  if (number < map.loop.count) map.function(map.arrays, position.offsets);
}

template <class Function>
Launch prepare_any(const Problem& problem, Function function) {
  const MapOperands<Function::kOperands> map(problem);
  AnyMap<Function> prepared{{}, function, Loop(map.nest)};
  for (int k = 0; k < Function::kOperands; ++k) prepared.arrays[k].dtype = map.operands[k]->dtype;
  return {[prepared](const Call& call) {
    AnyMap<Function> parameters = prepared;
    for (int k = 0; k < Function::kOperands; ++k)
      parameters.arrays[k].data = k == 0 ? call.output() : call.inputs[k - 1];
    launch(call.stream, any_type_kernel<Function>, thread_for_each(prepared.loop.count * prepared.kThreadsEach),
           parameters);
  }};
}

AnyReduce any_reduce(const ops::Reduce& op, const Operand& x) {
  using Kind = ops::Reduce::Kind;
  const int64_t length = x.shape[op.axis];
  const auto with = [&](Operation kind, double identity) {
    return AnyReduce{kind, identity, length, x.strides[op.axis], op.kind == Kind::Mean ? length : 1};
  };
  if (op.kind == Kind::Max) return with(Operation::Max, -INFINITY);
  if (op.kind == Kind::Min) return with(Operation::Min, INFINITY);
  return op.kind == Kind::Product ? with(Operation::Mul, 1) : with(Operation::Add, 0);
}

}  // namespace

const Kernel kAnyTypeKernel{
    .name = "any_type",
    .accepts =
        [](const Problem& problem) {
          const Op& op = problem.op;
          return (op.as<ops::Copy>() != nullptr || op.as<ops::Unary>() != nullptr || op.as<ops::Binary>() != nullptr ||
                  op.as<ops::Reduce>() != nullptr) &&
                 bit_width(problem.output().dtype) >= 8;
        },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          if (const auto* op = problem.op.as<ops::Unary>()) return prepare_any(problem, AnyUnary{op->function});
          if (const auto* op = problem.op.as<ops::Binary>()) return prepare_any(problem, AnyBinary{op->kind});
          if (const auto* op = problem.op.as<ops::Reduce>())
            return prepare_any(problem, any_reduce(*op, problem.input(0)));
          return prepare_any(problem, AnyCopy{});
        },
};

}  // namespace convlite::cuda
