#include "core/dtype.hpp"

#include <array>
#include <bit>
#include <cmath>

namespace convlite {
namespace {

struct Description {
  std::string_view name;
  int bits = 0;
};

constexpr auto kDescriptions = [] {
  std::array<Description, 23> table{};
  const auto set = [&](DType dtype, std::string_view name, int bits) { table[size_t(dtype)] = {name, bits}; };
  set(DType::F64, "float64", 64);
  set(DType::F32, "float32", 32);
  set(DType::F16, "float16", 16);
  set(DType::BF16, "bfloat16", 16);
  set(DType::I64, "int64", 64);
  set(DType::I32, "int32", 32);
  set(DType::I16, "int16", 16);
  set(DType::I8, "int8", 8);
  set(DType::I4, "int4", 4);
  set(DType::U64, "uint64", 64);
  set(DType::U32, "uint32", 32);
  set(DType::U16, "uint16", 16);
  set(DType::U8, "uint8", 8);
  set(DType::U4, "uint4", 4);
  set(DType::Bool, "bool", 8);
  return table;
}();

}  // namespace

std::optional<DType> dtype_from_number(int64_t number) {
  if (number < 0 || number >= int64_t(kDescriptions.size()) || kDescriptions[number].bits == 0) return std::nullopt;
  return DType(number);
}

std::string_view to_string(DType dtype) { return kDescriptions[size_t(dtype)].name; }

int bit_width(DType dtype) { return kDescriptions[size_t(dtype)].bits; }

float f16_to_float(uint16_t bits) {
  const uint32_t sign = uint32_t(bits & 0x8000U) << 16;
  const uint32_t rest = bits & 0x7FFFU;
  if (rest >= 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | (rest << 13));
  if (rest >= 0x0400U) return std::bit_cast<float>(sign | ((rest << 13) + ((127U - 15U) << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(float(rest) * 0x1p-24F));
}

float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t(bits) << 16); }

uint16_t float_to_f16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7E00U;
  if (magnitude >= 65520.0F) return sign | 0x7C00U;
  if (magnitude < 0x1p-14F) return sign | uint32_t(std::nearbyint(magnitude * 0x1p24F));
  const uint32_t rebased = std::bit_cast<uint32_t>(magnitude) - ((127U - 15U) << 23);
  return sign | ((rebased + 0xFFFU + ((rebased >> 13) & 1U)) >> 13);
}

uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | 0x40U;
  return (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
}

}  // namespace convlite
