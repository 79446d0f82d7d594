// The loops that resize 8-bit pictures, first down the columns and then along the row, and that search scores.
#pragma once

#include "cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

inline void blend_bytes(const ByteRow& a, const ByteRow& b, bool accumulates, int64_t count, float* out) {
  const auto widened = [](const uint8_t* from) CONVLITE_LAMBDA {
    return hn::ConvertTo(Floats(), hn::PromoteTo(Integers(), hn::LoadU(hn::Rebind<uint8_t, Floats>(), from)));
  };
  const auto [first, first_weight, after_first] = a;
  const auto [second, second_weight, after_second] = b;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    __builtin_prefetch(after_first + i);
    __builtin_prefetch(after_second + i);
    const Vector sum = hn::MulAdd(widened(first + i), splat(first_weight), accumulates ? load(out + i) : zero());
    store(hn::MulAdd(widened(second + i), splat(second_weight), sum), out + i);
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

inline int64_t find_above(const float* in, int64_t first, int64_t count, float bound) {
  while (first + kLanes <= count && hn::AllFalse(Floats(), load(in + first) > splat(bound))) first += kLanes;
  while (first < count && !(in[first] > bound)) ++first;
  return first;
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
