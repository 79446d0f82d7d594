// The operators that only the CUDA passes make.
#pragma once

#include "ops/conv.hpp"
#include "ops/integer.hpp"
#include "ops/spatial.hpp"

namespace convlite::cuda {

/// A convolution whose residual is itself a pointwise convolution, as one product with a longer sum:
/// `main` of the usual inputs, with the sum over a second input added before the bias. It takes no residual.
struct ProjectedConv {
  static constexpr std::string_view kName = "ProjectedConv";
  enum Input : int { kSideInput = ops::kProductInputs, kSideWeight, kSideScale };
  ops::Conv main;
  int64_t side_stride = 1;

  auto attributes() const { return std::tie(main, side_stride); }
  Types infer(InputTypes in) const { return main.infer(in); }
  void reference(const Tensors& in, const Tensors& out) const;
};

/// A convolution whose result is pooled before it leaves the multiprocessor.
struct PooledConv {
  static constexpr std::string_view kName = "PooledConv";
  ops::Conv main;
  ops::Pool pool;

  auto attributes() const { return std::tie(main, pool); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// An integer convolution with no residual, which quantises its float input, or pools its result, or both.
struct IntegerStem {
  static constexpr std::string_view kName = "IntegerStem";
  std::optional<ops::Quantisation> input;  ///< Of U8.
  ops::IntegerConv main;
  std::optional<ops::Pool> pool = {};

  auto attributes() const { return std::tie(input, main, pool); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// The pool that is fused into `op`, if there is one.
std::optional<ops::Pool> pool_of(const Op& op);

}  // namespace convlite::cuda
