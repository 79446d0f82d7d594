// How integers stand for real numbers.
#pragma once

#include <cstdint>
#include <tuple>

#include "core/dtype.hpp"

namespace convlite::ops {

constexpr bool is_byte(DType dtype) { return dtype == DType::I8 || dtype == DType::U8; }

/// A grid of real numbers: real = (integer − zero_point)·scale.
struct Quantisation {
  DType dtype = DType::I8;  ///< A signed or unsigned type of 4 or 8 bits, or int32.
  float scale = 1;
  int32_t zero_point = 0;

  auto attributes() const { return std::tie(dtype, scale, zero_point); }
  bool operator==(const Quantisation&) const = default;

  int64_t lowest() const { return is_signed_integer(dtype) ? -(int64_t{1} << (bit_width(dtype) - 1)) : 0; }
  int64_t highest() const { return lowest() + (int64_t{1} << bit_width(dtype)) - 1; }
  /// The type of a tensor that holds them. Four-bit elements lie in pairs in bytes, and each row starts on a byte.
  DType storage() const { return bit_width(dtype) == 4 ? DType::U8 : dtype; }

  /// Whether it has 8 bits, a positive and normal scale, and a zero point in range, as the integer operators need.
  bool suits_bytes() const;
  /// The same grid, counted in the type of the same width and the other sign.
  Quantisation in(DType other) const {
    return {other, scale, int32_t(zero_point - lowest() + Quantisation{other}.lowest())};
  }
  /// As ONNX rounds: a float32 quotient, ties to even, saturating. What NaN gives is left to each kernel.
  int32_t quantise(double real) const;
  double dequantise(int64_t integer) const { return double(integer - zero_point) * scale; }
};

}  // namespace convlite::ops
