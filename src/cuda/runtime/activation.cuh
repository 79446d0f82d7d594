// The activations, for epilogues and for the element-wise kernel.
#pragma once

#include "cuda/ptx/math.cuh"
#include "ops/elementwise.hpp"

namespace convlite::cuda {
namespace activation {

constexpr float kLog2E = 1.4426950408889634F;

__device__ inline float clip(float x, float low, float high) { return ptx::min_or_nan(ptx::max_or_nan(x, low), high); }

__device__ inline float sigmoid(float x) { return ptx::fast_reciprocal(1 + ptx::fast_exp2(-kLog2E * x)); }

/// Near zero, where the difference would cancel, it is the start of the series.
__device__ inline float hyperbolic_tangent(float x) {
  const float square = x * x;
  const float series =
      x + x * square * (-1.0F / 3 + square * (2.0F / 15 + square * (-17.0F / 315 + square * (62.0F / 2835))));
  return square < 0.09F ? series : 2 * sigmoid(2 * x) - 1;
}

/// x times a gate that is zero far below zero, where minus infinity must not make it NaN.
__device__ inline float gated(float x, float gate) { return ptx::max_or_nan(x, -1e4F) * gate; }

/// tanh(ln(1 + e)) = n/(n + 2), with n = e·(e + 2). Above 20 that is one, and e² would soon overflow.
__device__ inline float mish(float x) {
  const float e = ptx::fast_exp2(kLog2E * fminf(x, 20));
  const float n = e * (e + 2);
  return gated(x, n * ptx::fast_reciprocal(n + 2));
}

/// The normal distribution's Φ(x), within 2e-7: formula 7.1.26 of Abramowitz and Stegun.
__device__ inline float normal_probability(float x) {
  const float t = ptx::fast_reciprocal(1 + 0.23164189F * fabsf(x));
  const float series =
      t * (0.127414796F + t * (-0.142248368F + t * (0.710706871F + t * (-0.726576014F + t * 0.530702715F))));
  const float tail = series * ptx::fast_exp2(-0.5F * kLog2E * x * x);
  return x < 0 ? tail : 1 - tail;
}

}  // namespace activation

/// Calls `each` with the functor of a function for which `is_activation()` holds, unless that is the identity.
template <class Each>
__device__ __forceinline__ void with_activation(const ops::Function& function, Each each) {
  using namespace activation;
  using Kind = ops::Function::Kind;
  const Kind kind = function.kind;
  if (kind <= Kind::Relu) {
    if (kind == Kind::Relu) each([](float x) { return ptx::max_or_nan(x, 0); });
    return;
  }
  const float alpha = function.alpha;
  const float beta = function.beta;
  if (kind <= Kind::HardSwish) {
    if (kind == Kind::LeakyRelu) return each([&](float x) { return x < 0 ? alpha * x : x; });
    if (kind == Kind::Clip) return each([&](float x) { return clip(x, alpha, beta); });
    if (kind == Kind::HardSigmoid) return each([&](float x) { return clip(alpha * x + beta, 0, 1); });
    return each([](float x) { return gated(x, __saturatef(x * (1.0F / 6) + 0.5F)); });
  }
  if (kind == Kind::Mish) return each([](float x) { return mish(x); });
  if (kind == Kind::Silu) return each([](float x) { return gated(x, sigmoid(x)); });
  if (kind == Kind::Gelu) return each([](float x) { return gated(x, normal_probability(x)); });
  if (kind == Kind::Sigmoid) return each([](float x) { return sigmoid(x); });
  if (kind == Kind::Tanh) return each([](float x) { return hyperbolic_tangent(x); });
  each([](float x) { return gated(x, sigmoid(x * (1.5957691F + 0.071354816F * x * x))); });
}

template <int kCount>
__device__ __forceinline__ void activate(const ops::Function& function, float (&values)[kCount]) {
  with_activation(function, [&](auto apply) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = apply(values[i]);
  });
}

}  // namespace convlite::cuda
