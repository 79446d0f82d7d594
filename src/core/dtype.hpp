// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace convlite {

/// Numbered as in ONNX and in the C ABI. The 4-bit types hold the even index in the low nibble.
enum class DType : int32_t {
  F32 = 1,
  U8 = 2,
  I8 = 3,
  U16 = 4,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  Bool = 9,
  F16 = 10,
  F64 = 11,
  U32 = 12,
  U64 = 13,
  BF16 = 16,
  U4 = 21,
  I4 = 22,
};

std::optional<DType> dtype_from_number(int64_t number);
/// NumPy's name for the type, such as "float32".
std::string_view to_string(DType dtype);
int bit_width(DType dtype);
/// Bytes that hold `count` consecutive elements.
inline int64_t byte_size(DType dtype, int64_t count = 1) { return (count * bit_width(dtype) + 7) / 8; }

constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
constexpr bool is_float(DType dtype) { return is_half(dtype) || dtype == DType::F32 || dtype == DType::F64; }
constexpr bool is_signed_integer(DType dtype) {
  return dtype == DType::I4 || dtype == DType::I8 || dtype == DType::I16 || dtype == DType::I32 || dtype == DType::I64;
}

/// Conversions of the 16-bit floats, by bit pattern. Narrowing rounds to nearest, ties to even.
float f16_to_float(uint16_t bits);
float bf16_to_float(uint16_t bits);
uint16_t float_to_f16(float value);
uint16_t float_to_bf16(float value);

}  // namespace convlite
