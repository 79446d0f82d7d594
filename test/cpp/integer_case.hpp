// Cases of one `ops::IntegerConv`.
#pragma once

#include "case.hpp"
#include "ops/integer.hpp"

namespace convlite::test {

/// Operands cover all their 256 values, and the scales spread the results over a few units either side of zero.
struct IntegerConvSpec {
  /// From −3.7 to 3.9, so that some results saturate at each end.
  static constexpr ops::Quantisation kResult{DType::U8, 0.0297F, 123};
  static constexpr ops::Quantisation kResidual{DType::U8, 0.0113F, 101};
  /// Finer than `kResult`, so that a near tie here moves the result by one step at most.
  static constexpr ops::Quantisation kBeforeResidual{DType::U8, 0.0211F, 140};

  Shape input;
  int64_t filters;
  ops::Window window = {};
  int64_t groups = 1;
  ops::Epilogue epilogue = {};
  std::optional<ops::Quantisation> residual = {};
  std::optional<ops::Quantisation> before_residual = {};
  std::optional<ops::Quantisation> result = kResult;
  DType input_type = DType::U8;
  int32_t input_zero = 77;
  bool has_bias = true;
  /// Rounds every scale to a power of two, and the bias to match. Float32 then makes no error before the last
  /// rounding, ties are common, and the case demands the reference's very result.
  bool exact = false;
  Memory memory = Memory::ChannelsLast;
};

Case integer_conv_case(const std::string& name, const IntegerConvSpec& spec);

}  // namespace convlite::test
