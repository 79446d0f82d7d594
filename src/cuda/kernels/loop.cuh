// From a thread's number to its elements in strided operands of one shape.
#pragma once

#include <array>
#include <limits>

#include "cuda/runtime/divisor.hpp"
#include "cuda/runtime/launch.hpp"
#include "graph/nest.hpp"

namespace convlite::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr int kBlockSize = 256;

/// One thread an item. Small problems get small blocks, which spread over more multiprocessors.
inline LaunchShape thread_for_each(int64_t items) {
  constexpr int64_t kManyItems = 1 << 15;
  const int threads = items < kManyItems ? kBlockSize / 2 : kBlockSize;
  return {unsigned(ceil_div(items, threads)), unsigned(threads)};
}

__device__ inline int64_t thread_number() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ __noinline__ inline uint64_t wide_quotient(uint64_t dividend, uint64_t divisor) {
  return dividend / divisor;
}

/// A `Divisor` for numbers of any size. Only those past 2³¹ pay for a real division.
struct WideDivisor {
  WideDivisor() = default;
  explicit WideDivisor(int64_t divisor)
      : value(divisor), narrow(std::min<int64_t>(divisor, std::numeric_limits<int>::max())) {}

  /// Replaces `dividend` with the quotient, and returns the remainder.
  __device__ int64_t peel(int64_t& dividend) const {
    if (((dividend | value) >> 31) == 0) {
      int small = int(dividend);
      const int remainder = narrow.peel(small);
      dividend = small;
      return remainder;
    }
    const int64_t whole = dividend;
    dividend = int64_t(wide_quotient(whole, value));
    return whole - dividend * value;
  }

  int64_t value = 1;
  Divisor narrow;
};

/// Counts through a nest in row-major order.
template <int kOperands>
struct Loop {
  Loop() = default;
  explicit Loop(const Nest<kOperands>& nest) : count(nest.shape.count()), rank(nest.shape.rank()) {
    for (int i = 0; i < rank; ++i) {
      axes[i].size = WideDivisor(nest.shape[rank - 1 - i]);
      for (int k = 0; k < kOperands; ++k) axes[i].strides[k] = nest.strides[k][rank - 1 - i];
    }
  }

  struct Position {
    int64_t offsets[kOperands];
    int64_t innermost;  ///< The index on the last axis.
  };

  __device__ Position at(int64_t number) const {
    Position position{};
#pragma unroll 1
    for (int i = 0; i < rank; ++i) {
      const int64_t index = i + 1 < rank ? axes[i].size.peel(number) : number;
      if (i == 0) position.innermost = index;
#pragma unroll
      for (int k = 0; k < kOperands; ++k) position.offsets[k] += index * axes[i].strides[k];
    }
    return position;
  }

  int64_t count = 0;
  int rank = 0;
  struct Axis {
    WideDivisor size;
    int64_t strides[kOperands];
  } axes[kMaxRank] = {};  ///< Innermost first.
};

}  // namespace convlite::cuda
