// Depthwise convolution: channels across the lanes, and a strip of outputs in registers that share their inputs.
#pragma once

#include "cpu/simd/requantise.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

inline constexpr int kStrip = 8;

/// A bit for each of `count` columns, `spacing` apart from `first`, that lies inside the input.
HWY_INLINE uint32_t columns_inside(int64_t first, int64_t spacing, int count, int64_t width) {
  int begin = 0;
  while (begin < count && first + begin * spacing < 0) ++begin;
  while (count > begin && first + (count - 1) * spacing >= width) --count;
  return (1U << count) - (1U << begin);
}

/// Adds `kTaps` taps of one kernel row, whose windows start `kStep` columns apart.
template <class Dot, int kTaps, int kStep>
HWY_INLINE void add_taps(const float* in, int64_t pitch, uint32_t inside, const Part& lanes, const float* filter,
                         Vector (&sums)[kStrip][1]) {
  Vector weights[kTaps];
  CONVLITE_UNROLL for (int tap = 0; tap < kTaps; ++tap) weights[tap] = load(filter + tap * kLanes);
  CONVLITE_UNROLL for (int column = 0; column < (kStrip - 1) * kStep + kTaps; ++column, in += pitch) {
    if (HWY_UNLIKELY((inside >> column & 1U) == 0)) continue;
    const Vector x = lanes.load(in);
    CONVLITE_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
      const int start = column - tap;
      if (start >= 0 && start % kStep == 0 && start / kStep < kStrip) {
        sums[start / kStep][0] = Dot::add(x, weights[tap], sums[start / kStep][0]);
      }
    }
  }
}

/// With one tap, it takes the kernel's columns one at a time, and so any window.
template <class Dot, int kTaps, int kStep>
void depthwise_strips(const DepthwiseRow& given) {
  const DepthwiseRow row = given;  // A copy that the stores cannot alias.
  constexpr int64_t kHeader = IntegerDot<Dot> ? int{kHeaderRows} : 1;
  const int64_t spacing = kTaps == 1 ? row.stride : row.dilation;
  for (int64_t first = 0; first < row.extent.rows; first += kStrip) {
    const int count = int(std::min<int64_t>(kStrip, row.extent.rows - first));
    const int64_t column = row.first_column + first * row.stride;
    const uint32_t inside = columns_inside(column, spacing, (count - 1) * kStep + kTaps, row.width);
    const float* filters = row.filters;
    for (int64_t channel = 0; channel < row.extent.columns;
         channel += kLanes, filters += (kHeader + row.taps) * kLanes) {
      const Part lanes(row.extent.columns - channel);
      Vector sums[kStrip][1];
      CONVLITE_UNROLL for (auto& sum : sums) sum[0] = load(filters);
      const float* in = row.in.data + column * row.in.pitch + channel;
      const float* filter = filters + (kHeader + row.first_tap) * kLanes;
      for (int64_t y = 0; y < row.kernel_rows; ++y, in += row.row_pitch) {
        for (int64_t x = 0; x < (kTaps == 1 ? row.kernel_columns : 1); ++x, filter += int64_t{kTaps} * kLanes) {
          const int64_t shift = x * row.dilation;
          add_taps<Dot, kTaps, kStep>(in + shift * row.in.pitch, spacing * row.in.pitch,
                                      x == 0 ? inside : columns_inside(column + shift, spacing, count, row.width),
                                      lanes, filter, sums);
        }
      }
      if constexpr (IntegerDot<Dot>) {
        scale_sums(filters, sums);
        if (row.bytes.steps != nullptr) {
          alignas(64) ByteTile<kStrip, 1>::Buffer buffer;
          const Extent extent{count, std::min<int64_t>(kLanes, row.extent.columns - channel)};
          ByteTile<kStrip, 1>({row.bytes.steps, {}, row.bytes.out}, first, channel, extent, buffer).store(sums);
          continue;
        }
      }
      float* out = row.out.data + first * row.out.pitch + channel;
      CONVLITE_UNROLL for (int i = 0; i < kStrip; ++i, out += row.out.pitch) {
        if (HWY_LIKELY(i < count)) lanes.store(IntegerDot<Dot> ? sums[i][0] : clamped(row.clamp, sums[i][0]), out);
      }
    }
  }
}

template <class Dot>
void depthwise(const DepthwiseRow& row) {
  const auto is = [&](int64_t taps, int64_t step) {
    return row.kernel_columns == taps && row.stride == step * row.dilation;
  };
  if (is(3, 1)) return depthwise_strips<Dot, 3, 1>(row);
  if (is(3, 2)) return depthwise_strips<Dot, 3, 2>(row);
  if (is(5, 1)) return depthwise_strips<Dot, 5, 1>(row);
  if (is(5, 2)) return depthwise_strips<Dot, 5, 2>(row);
  if (is(7, 1)) return depthwise_strips<Dot, 7, 1>(row);
  depthwise_strips<Dot, 1, 1>(row);
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
