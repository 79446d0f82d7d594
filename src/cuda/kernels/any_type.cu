// Element-wise operators, reductions and products for the types and functions that are too rare to earn kernels of
// their own.
#include "cuda/kernels/any_type.cuh"

#include "cuda/kernels/map.cuh"
#include "cuda/kernels/table.hpp"
#include "ops/elementwise.hpp"
#include "ops/matmul.hpp"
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

__device__ __noinline__ double apply(const ops::Function& function, double x) {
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
    arrays[0].assign(at[0], arrays[1], at[1]);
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

/// Its operands are the result and then `ops::ProductInput`.
struct AnyProduct {
  static constexpr int kOperands = 1 + ops::kProductInputs;
  ops::Epilogue epilogue;
  int64_t depth;
  int64_t strides[2];

  __device__ void operator()(const AnyArray* arrays, const int64_t* at) const {
    const auto dot = [&](auto read) {
      decltype(read(arrays[0], 0)) sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += read(arrays[1], at[1] + k * strides[0]) * read(arrays[2], at[2] + k * strides[1]);
      return sum;
    };
    if (!is_float(arrays[0].dtype)) {
      return arrays[0].set_integer(at[0],
                                   int64_t(dot([](const AnyArray& x, int64_t i) { return uint64_t(x.integer(i)); })));
    }
    const auto optional = [&](int input, double absent) {
      return arrays[1 + input].data != nullptr ? arrays[1 + input].real(at[1 + input]) : absent;
    };
    const double sum = dot([](const AnyArray& x, int64_t i) { return x.real(i); });
    const double activated = apply(epilogue.activation, sum * optional(ops::kScale, 1) + optional(ops::kBias, 0));
    arrays[0].set_real(at[0], apply(epilogue.after_residual, activated + optional(ops::kResidual, 0)));
  }
};

template <class Function>
struct AnyMap {
  AnyArray arrays[Function::kOperands];
  Function function;
  Loop<Function::kOperands> loop;
};

template <class Function>
__global__ void __launch_bounds__(kBlockSize) any_type_kernel(const __grid_constant__ AnyMap<Function> map) {
  const int64_t number = thread_number();
  const auto position = map.loop.at(number);
  ptx::join_chain();
  if (number < map.loop.count) map.function(map.arrays, position.offsets);
}

/// A thread makes one byte of a dense 4-bit result.
__global__ void __launch_bounds__(kBlockSize) nibble_kernel(const __grid_constant__ AnyMap<AnyCopy> map) {
  const int64_t number = thread_number();
  const AnyArray& to = map.arrays[0];
  const AnyArray& from = map.arrays[1];
  ptx::join_chain();
  if (2 * number >= map.loop.count) return;
  int byte = 0;
  for (int half = 0; half < 2 && 2 * number + half < map.loop.count; ++half) {
    const int64_t at = map.loop.at(2 * number + half).offsets[1];
    byte |= int((is_float(from.dtype) ? to.saturated(from.real(at)) : from.integer(at)) & 15) << 4 * half;
  }
  static_cast<uint8_t*>(to.data)[number] = uint8_t(byte);
}

template <class Function>
Launch prepare_any(const Problem& problem, Function function,
                   void (*kernel)(AnyMap<Function>) = any_type_kernel<Function>, int elements_each = 1) {
  const MapOperands<Function::kOperands> map(problem);
  AnyMap<Function> prepared;
  prepared.function = function;
  prepared.loop = Loop(map.nest);
  for (int k = 0; k < Function::kOperands; ++k) prepared.arrays[k].dtype = map.operands[k]->dtype;
  return {[=](const Call& call) {
    AnyMap<Function> parameters = prepared;
    for (int k = 0; k < Function::kOperands; ++k)
      parameters.arrays[k].data = k == 0 ? call.output() : call.inputs[k - 1];
    launch(call.stream, kernel, thread_for_each(ceil_div(prepared.loop.count, elements_each)), parameters);
  }};
}

Launch prepare_copy(const Problem& problem) {
  const Operand& result = problem.output();
  if (bit_width(result.dtype) >= 8) return prepare_any(problem, AnyCopy{});
  const Nest<2> nest = MapOperands<2>(problem).nest;
  if (!is_row_major(nest.shape, nest.strides[0]))
    fail(ErrorCode::Unsupported, "a ", result.dtype, " result must be dense on a GPU");
  return prepare_any(problem, AnyCopy{}, nibble_kernel, 2);
}

/// Broadcasts each operand to the result's shape, with the depth left to the kernel.
Launch prepare_product(Problem problem) {
  const Shape result = problem.output().shape;
  const int last = result.rank() - 1;
  problem.inputs.resize(ops::kProductInputs);
  Operand& a = problem.inputs[ops::kInput];
  Operand& b = problem.inputs[ops::kWeight];
  const AnyProduct product{problem.op.as<ops::MatMul>()->epilogue,
                           a.shape[last],
                           {std::exchange(a.strides[last], 0), std::exchange(b.strides[last - 1], 0)}};
  for (Operand& input : problem.inputs) {
    if (input.strides.rank() <= 1) input.strides = Shape::filled(result.rank(), 0).with(last, input.strides[0]);
  }
  return prepare_any(problem, product);
}

struct AnyReduction {
  AnyArray result;
  AnyArray input;
  Operation kind;
  double identity;
  int64_t divisor;
  Walk walk;
};

__global__ void __launch_bounds__(kBlockSize) any_reduce_kernel(const __grid_constant__ AnyReduction p) {
  const Walk::Walker walker = p.walk.walker();
  const AnyArray& x = p.input;
  ptx::join_chain();
  if (!walker.exists) return;
  const auto total = [&](auto start, auto read, auto join) {
    for (int64_t i = walker.lane; i < p.walk.length; i += p.walk.width)
      start = join(start, read(walker.input + i * p.walk.input_stride));
    for (int mask = 1; mask < p.walk.width; mask *= 2) start = join(start, __shfl_xor_sync(~0U, start, mask));
    return start;
  };
  if (is_float(x.dtype) || p.walk.length == 0) {
    const double result =
        total(p.identity, [&](int64_t i) { return x.real(i); }, [&](double a, double b) { return fold(p.kind, a, b); });
    if (walker.lane == 0)
      p.result.set_real(walker.output, x.dtype == DType::Bool ? double(result > 0) : result / double(p.divisor));
    return;
  }
  const uint64_t start = isinf(p.identity) ? x.integer(walker.input) : uint64_t(p.identity);
  const uint64_t result = total(
      start, [&](int64_t i) { return uint64_t(x.integer(i)); },
      [&](uint64_t a, uint64_t b) { return fold(p.kind, a, b, is_signed_integer(x.dtype)); });
  if (walker.lane == 0) p.result.set_integer(walker.output, int64_t(result) / p.divisor);
}

Launch prepare_reduction(const Problem& problem) {
  using Kind = ops::Reduce::Kind;
  const auto [kind, axis] = *problem.op.as<ops::Reduce>();
  const Walk walk(problem.input(0), problem.output(), axis);
  const auto [operation, identity] = kind == Kind::Max       ? std::pair(Operation::Max, -HUGE_VAL)
                                     : kind == Kind::Min     ? std::pair(Operation::Min, HUGE_VAL)
                                     : kind == Kind::Product ? std::pair(Operation::Mul, 1.0)
                                                             : std::pair(Operation::Add, 0.0);
  const AnyArray array{nullptr, problem.output().dtype};
  const AnyReduction prepared{array, array, operation, identity, kind == Kind::Mean ? walk.length : 1, walk};
  return {[prepared](const Call& call) {
    AnyReduction parameters = prepared;
    parameters.result.data = call.output();
    parameters.input.data = call.inputs[0];
    launch(call.stream, any_reduce_kernel, prepared.walk.launch_shape(), parameters);
  }};
}

}  // namespace

const Kernel kAnyTypeKernel{
    .name = "any_type",
    .accepts =
        [](const Problem& problem) {
          const bool computes = is_op<ops::Unary>(problem) || is_op<ops::Binary>(problem) ||
                                is_op<ops::Reduce>(problem) || is_op<ops::MatMul>(problem);
          return is_op<ops::Copy>(problem) || (computes && bit_width(problem.output().dtype) >= 8);
        },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          if (const auto* op = problem.op.as<ops::Unary>()) return prepare_any(problem, AnyUnary{op->function});
          if (const auto* op = problem.op.as<ops::Binary>()) return prepare_any(problem, AnyBinary{op->kind});
          if (is_op<ops::Reduce>(problem)) return prepare_reduction(problem);
          return is_op<ops::MatMul>(problem) ? prepare_product(problem) : prepare_copy(problem);
        },
};

}  // namespace convlite::cuda
