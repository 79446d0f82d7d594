// Division by a number that is fixed when a kernel is prepared, as one multiply and one shift.
#pragma once

#include <cuda_runtime_api.h>

#include <bit>
#include <cstdint>

namespace convlite::cuda {

/// Both the divisor and the dividends lie below 2³¹.
struct Divisor {
  Divisor() = default;
  explicit Divisor(int64_t divisor)
      : value(int(divisor)),
        shift(int(std::bit_width(uint32_t(divisor - 1)))),
        multiplier(uint32_t((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1)) {}

  __host__ __device__ int quotient(int dividend) const {
#ifdef __CUDA_ARCH__
    const uint32_t high = __umulhi(dividend, multiplier);
#else
    const auto high = uint32_t((uint64_t(uint32_t(dividend)) * multiplier) >> 32);
#endif
    return int((high + uint32_t(dividend)) >> shift);
  }
  /// Replaces `dividend` with the quotient, and returns the remainder.
  __host__ __device__ int peel(int& dividend) const {
    const int whole = dividend;
    dividend = quotient(whole);
    return whole - dividend * value;
  }

  int value = 1;
  int shift = 0;
  uint32_t multiplier = 1;
};

}  // namespace convlite::cuda
