// Products in bfloat16, on AVX-512's dot product instruction. Two numbers travel as a pair in the place of one float.
#pragma once

#include "cpu/simd/copy.hpp"
#include "cpu/simd/multiply.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

// Highway 1.0 has neither instruction. As assembly, they need no compiler target of their own.
struct PairDot {
  static constexpr int kRegistersEach = 1;

  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

HWY_INLINE Vector narrow_both(Vector low, Vector high) {
  asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(low.raw) : "v"(high.raw));
  return low;
}

inline void pair_columns(Source in, int64_t /*step*/, Sink out, Extent extent) {
  if (in.pitch == 2 * extent.columns && out.pitch == extent.columns) extent = {1, extent.rows * extent.columns};
  const int64_t rest = extent.columns % kLanes * 2;
  const Part low(rest);
  const Part high(std::max<int64_t>(rest - kLanes, 0));
  for_each_vector(extent, [=]<class Lanes>(int64_t row, int64_t column, Lanes lanes) CONVLITE_LAMBDA {
    const float* from = in.data + row * in.pitch + 2 * column;
    lanes.store(std::is_same_v<Lanes, Whole> ? narrow_both(load(from), load(from + kLanes))
                                             : narrow_both(low.load(from), high.load(from + kLanes)),
                out.data + row * out.pitch + column);
  });
}

inline void pair_rows(Source in, Sink out, Extent extent) {
  for_each_vector(extent, [=](int64_t row, int64_t column, auto lanes) CONVLITE_LAMBDA {
    const float* from = in.data + 2 * row * in.pitch + column;
    const auto low = hn::ShiftRight<16>(round_to_bf16(lanes.load(from)));
    const auto high = round_to_bf16(lanes.load(from + in.pitch)) & hn::Set(Words(), 0xFFFF0000);
    lanes.store(hn::BitCast(Floats(), low | high), out.data + row * out.pitch + column);
  });
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
