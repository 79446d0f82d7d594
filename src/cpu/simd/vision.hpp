// The loops that resize 8-bit pictures, first down the columns and then along the row, and that search scores.
#pragma once

#include "cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

inline void blend_bytes(const ByteRow& a, const ByteRow& b, bool accumulates, int64_t count, float* out) {
  const auto [first, first_weight, after_first] = a;
  const auto [second, second_weight, after_second] = b;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    __builtin_prefetch(after_first + i);
    __builtin_prefetch(after_second + i);
    const Vector sum = hn::MulAdd(load_bytes(first + i), splat(first_weight), accumulates ? load(out + i) : zero());
    store(hn::MulAdd(load_bytes(second + i), splat(second_weight), sum), out + i);
  }
  for (; i < count; ++i) {
    out[i] = (accumulates ? out[i] : 0) + float(first[i]) * first_weight + float(second[i]) * second_weight;
  }
}

/// A pixel is one 128-bit vector. `kTaps` is zero where their number is only known at run time.
template <int kTaps>
void resize_pixels(const PixelRow& row) {
  const hn::FixedTag<float, 4> pixel;
  const auto order = hn::SetTableIndices(pixel, row.channel_order.data());
  const auto scale = hn::LoadU(pixel, row.scale.data());
  const auto shift = hn::LoadU(pixel, row.shift.data());
  const int64_t taps = kTaps > 0 ? kTaps : row.taps;
  const int64_t step = row.pixel_step;
  const float* const in = row.in;
  const int32_t* const starts = row.starts;
  const float* weights = row.weights;
  float* out = row.out;
  for (int64_t x = 0, width = row.width; x < width; ++x, weights += taps, out += 3) {
    const float* source = in + starts[x];
    auto sum = hn::LoadU(pixel, source) * hn::Set(pixel, weights[0]);
    for (int64_t tap = 1; tap < taps; ++tap) {
      sum = hn::MulAdd(hn::LoadU(pixel, source + tap * step), hn::Set(pixel, weights[tap]), sum);
    }
    sum = hn::Min(hn::Max(sum, hn::Zero(pixel)), hn::Set(pixel, 255));  // A cubic overshoots.
    hn::StoreU(hn::MulAdd(hn::TableLookupLanes(sum, order), scale, shift), pixel, out);
  }
}

inline void resize_row(const PixelRow& row) { (row.taps == 2 ? resize_pixels<2> : resize_pixels<0>)(row); }

/// Enough for two neighbouring pixels.
inline constexpr int kPairBytes = 8;

/// For each of `kPixels` starts, a pair's bytes from `a` and then from `b`.
template <int kPixels>
HWY_INLINE auto load_pairs(const uint8_t* a, const uint8_t* b, const int32_t* starts) {
  const hn::FixedTag<uint8_t, 2 * kPairBytes * kPixels> bytes;
  if constexpr (kPixels == 1) {
    const hn::FixedTag<uint8_t, kPairBytes> pair;
    return hn::Combine(bytes, hn::LoadU(pair, b + starts[0]), hn::LoadU(pair, a + starts[0]));
  } else {
    return hn::Combine(bytes, load_pairs<kPixels / 2>(a, b, starts + kPixels / 2),
                       load_pairs<kPixels / 2>(a, b, starts));
  }
}

/// Each 128 bits of a vector are one pixel, of which the fourth float is dropped as it is stored.
inline void sample_row(const ByteRow& a, const ByteRow& b, int64_t count, const PixelRow& row) {
  constexpr int kPixels = kLanes / 4;
  const hn::Repartition<uint8_t, Floats> bytes;
  // The byte shuffle gives zero for an index whose top bit is set.
  const auto picker = [&](int64_t offset) CONVLITE_LAMBDA {
    const auto channels = hn::LoadDup128(Integers(), row.channel_order.data());
    return hn::BitCast(bytes, channels + hn::Set(Integers(), int32_t(0x80808000 + offset)));
  };
  const auto a_left = picker(0);
  const auto a_right = picker(row.pixel_step);
  const auto b_left = picker(kPairBytes);
  const auto b_right = picker(kPairBytes + row.pixel_step);
  int32_t right_weights[kLanes];
  int32_t colours[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    right_weights[lane] = lane / 4 * 2 + 1;
    colours[lane] = (lane + lane / 3) % kLanes;
  }
  const auto spread = hn::SetTableIndices(Floats(), right_weights);
  const auto pack = hn::SetTableIndices(Floats(), colours);
  const Vector scale = hn::LoadDup128(Floats(), row.scale.data());
  const Vector a_scale = scale * splat(a.weight);
  const Vector b_scale = scale * splat(b.weight);
  const Vector shift = hn::LoadDup128(Floats(), row.shift.data());

  const float* const weights = row.weights;
  const auto blend = [&](auto pairs, int64_t x) CONVLITE_LAMBDA {
    const auto pick = [&](auto indices) CONVLITE_LAMBDA {
      return hn::ConvertTo(Floats(), hn::BitCast(Integers(), hn::TableLookupBytesOr0(pairs, indices)));
    };
    const Vector left = hn::MulAdd(pick(a_left), a_scale, hn::MulAdd(pick(b_left), b_scale, shift));
    const Vector right = hn::MulAdd(pick(a_right), a_scale, hn::MulAdd(pick(b_right), b_scale, shift));
    const Vector weight = hn::TableLookupLanes(load(weights + 2 * x), spread);
    return hn::TableLookupLanes(hn::MulAdd(right - left, weight, left), pack);
  };

  const ByteRow upper = a;
  const ByteRow lower = b;
  const int32_t* const starts = row.starts;
  float* const out = row.out;
  int64_t inside = row.width - 1;  // Before this pixel, neither loads nor stores pass the rows' ends.
  while (inside > 0 && starts[inside - 1] + kPairBytes > count) --inside;
  int64_t x = 0;
  for (; x + kPixels < inside; x += kPixels) {
    __builtin_prefetch(upper.next + starts[x]);
    __builtin_prefetch(lower.next + starts[x]);
    store(blend(load_pairs<kPixels>(upper.data, lower.data, starts + x), x), out + 3 * x);
  }
  for (; x < row.width; x += kPixels) {
    const int64_t left = std::min<int64_t>(row.width - x, kPixels);
    uint8_t pairs[kPixels][2][kPairBytes] = {};
    for (int64_t i = 0; i < left; ++i) {
      for (int64_t at = starts[x + i], byte = 0; byte < kPairBytes && at < count; ++at, ++byte) {
        pairs[i][0][byte] = upper.data[at];
        pairs[i][1][byte] = lower.data[at];
      }
    }
    Part(3 * left).store(blend(hn::LoadU(bytes, &pairs[0][0][0]), x), out + 3 * x);
  }
}

inline int64_t find_above(const float* in, int64_t first, int64_t count, float bound) {
  while (first + kLanes <= count && hn::AllFalse(Floats(), load(in + first) > splat(bound))) first += kLanes;
  while (first < count && !(in[first] > bound)) ++first;
  return first;
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
