// Depthwise convolution: channels across the lanes, and a strip of outputs in registers that share their inputs.
#pragma once

#include "cpu/simd/requantise.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

/// A bit for each of `count` columns, `spacing` apart from `first`, that lies inside the input.
HWY_INLINE uint32_t columns_inside(int64_t first, int64_t spacing, int count, int64_t width) {
  int begin = 0;
  while (begin < count && first + begin * spacing < 0) ++begin;
  while (count > begin && first + (count - 1) * spacing >= width) --count;
  return (1U << count) - (1U << begin);
}

/// Adds `kTaps` taps of one kernel row, whose windows start `kStep` columns apart. The filters of one vector of
/// channels are `filter_pitch` from the next's.
template <class Dot, int kTaps, int kStep, int kVectors, class Lanes>
HWY_INLINE void add_taps(const float* in, int64_t pitch, uint32_t inside, const Lanes& lanes, const float* filter,
                         int64_t filter_pitch, Vector (&sums)[kStrip][kVectors]) {
  Vector weights[kTaps][kVectors];
  CONVLITE_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
    CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) weights[tap][v] = load(filter + v * filter_pitch + tap * kLanes);
  }
  CONVLITE_UNROLL for (int column = 0; column < (kStrip - 1) * kStep + kTaps; ++column, in += pitch) {
    if (HWY_UNLIKELY((inside >> column & 1U) == 0)) continue;
    CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vector x = lanes.load(in + v * kLanes);
      CONVLITE_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
        const int start = column - tap;
        if (start >= 0 && start % kStep == 0 && start / kStep < kStrip) {
          sums[start / kStep][v] = Dot::add(x, weights[tap][v], sums[start / kStep][v]);
        }
      }
    }
  }
}

/// Adds a strip's windows, of which the first starts at `in`. With one tap, it takes the kernel's columns one at a
/// time, and so any window. `inside(shift)` is `columns_inside` for the kernel's column that lies `shift` to the right.
template <class Dot, int kTaps, int kStep, int kVectors, class Lanes, class Inside>
HWY_INLINE void add_windows(const DepthwiseRow& row, const float* in, const float* filter, int64_t filter_pitch,
                            const Lanes& lanes, const Inside& inside, Vector (&sums)[kStrip][kVectors]) {
  const int64_t pitch = (kTaps == 1 ? row.stride : row.dilation) * row.in.pitch;
  filter += row.first_tap * kLanes;
  for (int64_t y = 0; y < row.kernel_rows; ++y, in += row.row_pitch) {
    for (int64_t x = 0; x < (kTaps == 1 ? row.kernel_columns : 1); ++x, filter += int64_t{kTaps} * kLanes) {
      const int64_t shift = x * row.dilation;
      add_taps<Dot, kTaps, kStep>(in + shift * row.in.pitch, pitch, inside(shift), lanes, filter, filter_pitch, sums);
    }
  }
}

template <class Dot, int kTaps, int kStep, bool kInGroups = false>
  requires(!IntegerDot<Dot>)
void depthwise_strips(const DepthwiseRow& given) {
  const DepthwiseRow row = given;  // A copy that the stores cannot alias.
  const int64_t spacing = kTaps == 1 ? row.stride : row.dilation;
  const int rounds = kInGroups ? row.group : 1;
  const auto lane = hn::Iota(Integers(), 0);
  const auto within = hn::Set(Integers(), rounds - 1);
  const auto next_in_group =
      hn::IndicesFromVec(Floats(), hn::AndNot(within, lane) | ((lane + hn::Set(Integers(), 1)) & within));
  for (int64_t first = 0; first < row.extent.rows; first += kStrip) {
    const int count = int(std::min<int64_t>(kStrip, row.extent.rows - first));
    const int64_t column = row.first_column + first * row.stride;
    const uint32_t unshifted = columns_inside(column, spacing, (count - 1) * kStep + kTaps, row.width);
    const auto inside = [&](int64_t shift) CONVLITE_LAMBDA {
      return shift == 0 ? unshifted : columns_inside(column + shift, spacing, count, row.width);
    };
    const float* filters = row.filters;
    for (int64_t channel = 0; channel < row.extent.columns; channel += kLanes) {
      const Part lanes(row.extent.columns - channel);
      const float* in = row.in.data + column * row.in.pitch + channel;
      Vector sums[kStrip][1];
      CONVLITE_UNROLL for (auto& output : sums) output[0] = load(filters);
      filters += kLanes;
      for (int round = 0; round < rounds; ++round, filters += row.taps * kLanes) {
        if constexpr (kInGroups) {
          CONVLITE_UNROLL for (auto& output : sums) output[0] = hn::TableLookupLanes(output[0], next_in_group);
        }
        add_windows<Dot, kTaps, kStep>(row, in, filters, 0, lanes, inside, sums);
      }
      float* out = row.out.data + first * row.out.pitch + channel;
      CONVLITE_UNROLL for (int i = 0; i < kStrip; ++i, out += row.out.pitch) {
        if (HWY_LIKELY(i < count)) lanes.store(clamped(row.clamp, sums[i][0]), out);
      }
    }
  }
}

/// The filter and three columns of four input rows must all fit the registers.
inline constexpr bool kPairsRows = kRegisters == 32;

/// Slides a 3×3 filter along two output rows, and so loads each input once.
template <class Dot>
void depthwise_pair(const DepthwiseRow& given) {
  const DepthwiseRow row = given;
  const float* filters = row.filters;
  for (int64_t channel = 0; channel < row.extent.columns; channel += kLanes) {
    const Part lanes(row.extent.columns - channel);
    Vector weights[10];  // With the bias in front.
    CONVLITE_UNROLL for (Vector& weight : weights) weight = load(std::exchange(filters, filters + kLanes));
    Vector window[4][3];
    int64_t column = row.first_column;
    const auto take_column = [&](int place) CONVLITE_LAMBDA {
      if (HWY_LIKELY(uint64_t(column) < uint64_t(row.width))) {
        const float* in = row.in.data + column * row.in.pitch + channel;
        CONVLITE_UNROLL for (int y = 0; y < 4; ++y) window[y][place] = lanes.load(in + y * row.row_pitch);
      } else {
        CONVLITE_UNROLL for (auto& inputs : window) inputs[place] = zero();
      }
      column += row.dilation;
    };
    take_column(0);
    take_column(1);
    float* out = row.out.data + channel;
    for (int64_t left = row.extent.rows; left > 0;) {
      // The columns stay where they are, and the window's first goes round.
      CONVLITE_UNROLL for (int first = 0; first < 3; ++first, out += row.out.pitch) {
        take_column((first + 2) % 3);
        CONVLITE_UNROLL for (int y = 0; y < 2; ++y) {
          Vector sum = weights[0];
          CONVLITE_UNROLL for (int tap = 0; tap < 9; ++tap) sum =
              Dot::add(window[y + tap / 3][(first + tap) % 3], weights[1 + tap], sum);
          lanes.store(clamped(row.clamp, sum), out + y * row.second_row);
        }
        if (--left == 0) break;
      }
    }
  }
}

/// `kVectors` vectors of channels from `channel` on, along the whole row.
template <class Dot, int kTaps, int kStep, int kVectors>
HWY_INLINE void integer_strips(const DepthwiseRow& row, int64_t channel) {
  const int64_t columns = std::min<int64_t>(int64_t{kVectors} * kLanes, row.extent.columns - channel);
  const float* filters = row.filters + channel * (kHeaderRows + row.taps);
  const int64_t filter_pitch = (kHeaderRows + row.taps) * kLanes;
  const float* in = row.in.data + row.first_column * row.in.pitch + channel;
  for (int64_t first = 0; first < row.extent.rows; first += kStrip, in += kStrip * row.stride * row.in.pitch) {
    const int64_t count = std::min<int64_t>(kStrip, row.extent.rows - first);
    Vector sums[kStrip][kVectors];
    CONVLITE_UNROLL for (auto& output : sums) {
      CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) output[v] = load(filters + v * filter_pitch);
    }
    add_windows<Dot, kTaps, kStep>(
        row, in, filters + int64_t{kHeaderRows} * kLanes, filter_pitch, Whole(), [](int64_t) { return ~0U; }, sums);
    scale_sums(filters, kLanes, filter_pitch, sums);
    if (row.bytes.steps != nullptr) {
      alignas(64) typename ByteTile<kStrip, kVectors>::Buffer buffer;
      ByteTile<kStrip, kVectors>({row.bytes.steps, {}, row.bytes.out}, first, channel, {count, columns}, buffer)
          .store(sums);
      continue;
    }
    const Part last(columns - int64_t{kVectors - 1} * kLanes);
    float* out = row.out.data + first * row.out.pitch + channel;
    CONVLITE_UNROLL for (int i = 0; i < kStrip; ++i, out += row.out.pitch) {
      if (HWY_LIKELY(i < count)) store_row(sums[i], last, out);
    }
  }
}

template <IntegerDot Dot, int kTaps, int kStep>
void depthwise_strips(const DepthwiseRow& given) {
  const DepthwiseRow row = given;
  int64_t channel = 0;
  // Sums this short cost less than what is around them, which two vectors at a time halves.
  if constexpr (kRegisters == 32 && kTaps == 3 && Dot::kRegistersEach == 1) {
    for (; channel + kLanes < row.extent.columns; channel += int64_t{2} * kLanes)
      integer_strips<Dot, kTaps, kStep, 2>(row, channel);
  }
  for (; channel < row.extent.columns; channel += kLanes) integer_strips<Dot, kTaps, kStep, 1>(row, channel);
}

template <class Dot>
void depthwise(const DepthwiseRow& row) {
  const auto is = [&](int64_t taps, int64_t step) {
    return row.kernel_columns == taps && row.stride == step * row.dilation;
  };
  if constexpr (!IntegerDot<Dot>) {
    if (row.group > 1) {
      if (is(3, 1)) return depthwise_strips<Dot, 3, 1, true>(row);
      return is(3, 2) ? depthwise_strips<Dot, 3, 2, true>(row) : depthwise_strips<Dot, 1, 1, true>(row);
    }
    if constexpr (kPairsRows) {
      if (row.second_row != 0) return depthwise_pair<Dot>(row);
    }
  }
  if (is(3, 1)) return depthwise_strips<Dot, 3, 1>(row);
  if (is(3, 2)) return depthwise_strips<Dot, 3, 2>(row);
  if (is(5, 1)) return depthwise_strips<Dot, 5, 1>(row);
  if (is(5, 2)) return depthwise_strips<Dot, 5, 2>(row);
  if (is(7, 1)) return depthwise_strips<Dot, 7, 1>(row);
  depthwise_strips<Dot, 1, 1>(row);
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
