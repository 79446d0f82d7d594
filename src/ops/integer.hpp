// Operators on tensors of 8-bit integers that stand for real numbers.
#pragma once

#include "ops/epilogue.hpp"
#include "ops/quantisation.hpp"
#include "ops/window.hpp"

namespace convlite::ops {

/// From any float type.
struct Quantise {
  static constexpr std::string_view kName = "Quantise";
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1};
  Quantisation to;

  auto attributes() const { return std::tie(to); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

struct Dequantise {
  static constexpr std::string_view kName = "Dequantise";
  Quantisation from;
  DType to = DType::F32;

  auto attributes() const { return std::tie(from, to); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// (integers − zero points)·scales in float32, for constants of one shape, of which the last two are float32 and often
/// broadcast. A graph does not fold it, so that weights reach an `IntegerConv` without ever being floats.
struct DequantiseConstant {
  static constexpr std::string_view kName = "DequantiseConstant";
  enum Input : int { kIntegers, kScales, kZeroPoints };

  static auto attributes() { return std::tie(); }
  static Types infer(InputTypes in);
  static void reference(const Tensors& in, const Tensors& out);
};

/// Any function of one 8-bit tensor. The table has 256 entries of I8 or U8, which is the result's type. An element's
/// bits, read as unsigned, pick its entry.
struct Lookup {
  static constexpr std::string_view kName = "Lookup";
  enum Input : int { kData, kTable };

  static auto attributes() { return std::tie(); }
  static Types infer(InputTypes in);
  static void reference(const Tensors& in, const Tensors& out);
};

/// A plain convolution in integers. Its inputs are those of `ProductInput`:
///
///     kInput     I8 or U8 [N, C, H, W]
///     kWeight    I8 [O, I/G, Kh, Kw], whose zero point is 0
///     kBias      F32 [O], optional
///     kScale     F32 [O]: the input's scale times the weight's
///     kResidual  I8 or U8 with the result's shape, optional
///
///     sum = Σ (x − input_zero)·w, exact in int32. Padding is real zero, and so adds nothing.
///     y = quantise(after_residual(round_trip(activation(sum·scale + bias)) + dequantise(residual)))
struct IntegerConv {
  static constexpr std::string_view kName = "IntegerConv";
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1 << kBias | 1 << kScale};
  /// The most products in one sum, which then cannot overflow.
  static constexpr int64_t kLongestSum = 65'536;

  Window window = {};
  int64_t groups = 1;
  int32_t input_zero = 0;
  Epilogue epilogue = {};
  /// The activation's result is rounded and clamped to this grid before the residual is added.
  std::optional<Quantisation> before_residual = {};
  std::optional<Quantisation> residual = {};  ///< Present if and only if `kResidual` is.
  std::optional<Quantisation> result = {};    ///< Without it, the result is `float_result`.
  DType float_result = DType::F32;

  auto attributes() const {
    return std::tie(window, groups, input_zero, epilogue, before_residual, residual, result, float_result);
  }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
