#include "values.hpp"

#include <algorithm>
#include <bit>

namespace convlite::fuzz {
namespace {

size_t width_of(cvl_dtype dtype) { return std::max(cvl_dtype_bits(dtype) / 8, 1); }

/// The bits of `real` for a float type, and of `integer` for any other.
uint64_t bits_of(cvl_dtype dtype, double real, int64_t integer) {
  const auto single = std::bit_cast<uint32_t>(float(real));
  switch (dtype) {
    case CVL_FLOAT64:
      return std::bit_cast<uint64_t>(real);
    case CVL_FLOAT32:
      return single;
    case CVL_BFLOAT16:
      return single >> 16;
    case CVL_FLOAT16:
      return (single >> 16 & 0xC000) | (single >> 13 & 0x3FFF);  // Right for moderate numbers, zero, infinity and NaN.
    default:
      return integer;
  }
}

}  // namespace

double count_of(std::span<const int64_t> shape) {
  double count = 1;
  for (const int64_t size : shape) count *= double(size);
  return count;
}

std::string odd_value(Choices& choose, cvl_dtype dtype) {
  const double real = choose.real();
  const uint64_t bits = bits_of(dtype, real, choose.integer());
  return {reinterpret_cast<const char*>(&bits), width_of(dtype)};
}

std::string make_values(Choices& choose, cvl_dtype dtype, int64_t count) {
  const bool has_odd_values = choose.one_in(4);
  Choices draw(choose.bits());
  const size_t width = width_of(dtype);
  std::string bytes(count * width, '\0');
  for (size_t position = 0; position < bytes.size(); position += width) {
    const int64_t drawn = draw.between(-1000, 2000);
    const int64_t integer = dtype == CVL_BOOL ? drawn & 1 : width == 1 ? drawn : drawn / 600;
    const uint64_t bits = bits_of(dtype, double(drawn) / 1000, integer);
    std::copy_n(reinterpret_cast<const char*>(&bits), width, &bytes[position]);
    if (has_odd_values && draw.one_in(4)) bytes.replace(position, width, odd_value(draw, dtype));
  }
  return bytes;
}

}  // namespace convlite::fuzz
