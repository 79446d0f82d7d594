// The element-wise operators that activations meet, in float32 arithmetic. any_type.cu has the rest.
#include "cuda/kernels/fusions.hpp"
#include "cuda/kernels/map.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/runtime/activation.cuh"

namespace convlite::cuda {
namespace {

using Function = ops::Function::Kind;
using Operation = ops::Binary::Kind;

struct Activate {
  ops::Function function;

  template <class T>
  __device__ Lanes<T> operator()(const Lanes<T>& input) const {
    auto x = input.template as<float>();
    activate(function, x.values);
    return x.template as<T>();
  }

  template <class T>
  __device__ Lanes<T> operator()(const Lanes<T>& left, const Lanes<T>& right) const {
    auto sum = left.template as<float>();
    sum.add(right.template as<float>());
    activate(function, sum.values);
    return sum.template as<T>();
  }
};

struct Apply {
  ops::Function function;

  static bool offers(Function kind) { return kind <= Function::Round || kind >= Function::Neg; }

  template <class T>
  __device__ Lanes<T> operator()(const Lanes<T>& input) const {
    auto lanes = input.template as<float>();
    const auto each = [&](auto apply) {
#pragma unroll
      for (float& x : lanes.values) x = apply(x);
      return lanes.template as<T>();
    };
    switch (function.kind) {
      case Function::Elu:
        return each([&](float x) { return x < 0 ? function.alpha * expm1f(x) : x; });
      case Function::Softplus:
        return each([](float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); });
      case Function::Exp:
        return each([](float x) { return expf(x); });
      case Function::Log:
        return each([](float x) { return logf(x); });
      case Function::Sqrt:
        return each([](float x) { return sqrtf(x); });
      case Function::Reciprocal:
        return each([](float x) { return 1 / x; });
      case Function::Erf:
        return each([](float x) { return erff(x); });
      case Function::Floor:
        return each([](float x) { return floorf(x); });
      case Function::Ceil:
        return each([](float x) { return ceilf(x); });
      case Function::Round:
        return each([](float x) { return rintf(x); });
      case Function::Neg:
        return each([](float x) { return -x; });
      case Function::Abs:
        return each([](float x) { return fabsf(x); });
      default:
        return each([](float x) { return x == 0 || isnan(x) ? x : copysignf(1, x); });
    }
  }
};

__device__ __noinline__ float power(float base, float exponent) { return powf(base, exponent); }

struct Combine {
  Operation kind;

  static bool offers(Operation kind) { return kind <= Operation::Pow || kind == Operation::PRelu; }

  template <class T>
  __device__ Lanes<T> operator()(const Lanes<T>& left, const Lanes<T>& right) const {
    auto x = left.template as<float>();
    const auto y = right.template as<float>();
    const auto each = [&](auto apply) {
#pragma unroll
      for (int i = 0; i < kVectorLanes<T>; ++i) x.values[i] = apply(x.values[i], y.values[i]);
      return x.template as<T>();
    };
    if (kind == Operation::Add) return each([](float a, float b) { return a + b; });
    if (kind == Operation::Mul) return each([](float a, float b) { return a * b; });
    if (kind == Operation::Sub) return each([](float a, float b) { return a - b; });
    if (kind == Operation::PRelu) return each([](float a, float b) { return a < 0 ? a * b : a; });
    if (kind == Operation::Min) return each([](float a, float b) { return ptx::min_or_nan(a, b); });
    if (kind == Operation::Max) return each([](float a, float b) { return ptx::max_or_nan(a, b); });
    if (kind == Operation::Div) return each([](float a, float b) { return a / b; });
    return each([](float a, float b) { return b == 2 ? a * a : power(a, b); });
  }
};

struct Choose {
  template <class T, int kCount>
  __device__ Lanes<T, kCount> operator()(const Lanes<uint8_t, kCount>& condition, const Lanes<T, kCount>& chosen,
                                         const Lanes<T, kCount>& otherwise) const {
    return chosen.of([&](int i) { return condition[i] != 0 ? chosen[i] : otherwise[i]; });
  }
};

}  // namespace

const Kernel kUnaryKernel{
    .name = "unary",
    .accepts =
        [](const Problem& problem) {
          const auto* op = problem.op.as<ops::Unary>();
          return op != nullptr && is_kernel_float(problem.output().dtype) && Apply::offers(op->function.kind);
        },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          const ops::Function& function = problem.op.as<ops::Unary>()->function;
          return visit_float(problem.output().dtype, [&]<class T>(T) {
            return function.is_activation() ? prepare_map<T, T>(problem, Activate{function})
                                            : prepare_map<T, T>(problem, Apply{function});
          });
        },
};

const Kernel kBinaryKernel{
    .name = "binary",
    .accepts =
        [](const Problem& problem) {
          const auto* op = problem.op.as<ops::Binary>();
          return op != nullptr && is_kernel_float(problem.output().dtype) && Combine::offers(op->kind);
        },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          const Combine combine{problem.op.as<ops::Binary>()->kind};
          return visit_float(problem.output().dtype,
                             [&]<class T>(T) { return prepare_map<T, T, T>(problem, combine); });
        },
};

const Kernel kActivatedSumKernel{
    .name = "activated_sum",
    .accepts = is_op<ActivatedSum>,
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          const Activate activate{problem.op.as<ActivatedSum>()->activation};
          return visit_float(problem.output().dtype,
                             [&]<class T>(T) { return prepare_map<T, T, T>(problem, activate); });
        },
};

const Kernel kSelectKernel{
    .name = "select",
    .accepts =
        [](const Problem& problem) {
          return problem.op.as<ops::Select>() != nullptr && bit_width(problem.output().dtype) >= 8;
        },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          return visit_bits(problem.output().dtype,
                            [&]<class T>(T) { return prepare_map<T, uint8_t, T, T>(problem, Choose{}); });
        },
};

}  // namespace convlite::cuda
