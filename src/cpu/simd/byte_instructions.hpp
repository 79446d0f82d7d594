// The integer instructions that Highway 1.0 lacks.
#pragma once

#include "cpu/simd/vector.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

using Shorts = hn::Repartition<int16_t, Floats>;
using ByteVector = hn::Vec<Bytes>;
using IntegerVector = hn::Vec<Integers>;

// A dot type multiplies the four unsigned bytes in each lane of `a` by the four signed ones of `b`, and adds the
// products to the lane's int32 sum. No partial sum saturates. It takes `kInputShift` off the bytes of `a` first.

#if HWY_ARCH_X86

#if HWY_TARGET <= HWY_AVX3
#define CONVLITE_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define CONVLITE_X86(name) _mm256_##name
#else
#define CONVLITE_X86(name) _mm_##name
#endif

/// Ties to even. It must be below 2³¹.
HWY_INLINE IntegerVector nearest(Vector x) { return {CONVLITE_X86(cvtps_epi32)(x.raw)}; }

/// Four vectors plus `zero_point`, saturated, one after the other.
HWY_INLINE ByteVector pack_bytes(const IntegerVector (&quarters)[4], hn::Vec<Shorts> zero_point) {
  const auto low = hn::SaturatedAdd(hn::ReorderDemote2To(Shorts(), quarters[0], quarters[1]), zero_point);
  const auto high = hn::SaturatedAdd(hn::ReorderDemote2To(Shorts(), quarters[2], quarters[3]), zero_point);
  const IntegerVector mixed{CONVLITE_X86(packus_epi16)(low.raw, high.raw)};
  if constexpr (kLanes == 4) return hn::BitCast(Bytes(), mixed);
  // Each 16 bytes hold four from each vector.
  static constexpr auto kOrder = [] {
    std::array<int32_t, kLanes> order{};
    for (int i = 0; i < kLanes; ++i) order[i] = i % (kLanes / 4) * 4 + i / (kLanes / 4);
    return order;
  }();
  return hn::BitCast(Bytes(), hn::TableLookupLanes(mixed, hn::SetTableIndices(Integers(), kOrder.data())));
}

/// In two products of 16-bit numbers, since the instruction that multiplies bytes saturates.
struct WideningDot {
  static constexpr int kInputShift = 0;
  static constexpr int kRegistersEach = 2;

  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
    const auto inputs = hn::BitCast(hn::RebindToUnsigned<Shorts>(), a);
    const auto weights = hn::BitCast(Shorts(), b);
    const auto even_inputs = inputs & hn::Set(hn::RebindToUnsigned<Shorts>(), 0xFF);
    const auto even_weights = hn::ShiftRight<8>(hn::ShiftLeft<8>(weights));
    const IntegerVector even{CONVLITE_X86(madd_epi16)(even_inputs.raw, even_weights.raw)};
    const IntegerVector odd{CONVLITE_X86(madd_epi16)(hn::ShiftRight<8>(inputs).raw, hn::ShiftRight<8>(weights).raw)};
    return hn::BitCast(Floats(), hn::BitCast(Integers(), sum) + even + odd);
  }
};

/// For operands that were widened beforehand, so that each lane holds two numbers of 16 bits.
struct ShortDot {
  static constexpr int kInputShift = 0;
  static constexpr int kRegistersEach = 1;

  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
    const IntegerVector dots{CONVLITE_X86(madd_epi16)(hn::BitCast(Shorts(), a).raw, hn::BitCast(Shorts(), b).raw)};
    return hn::BitCast(Floats(), hn::BitCast(Integers(), sum) + dots);
  }
};

/// VNNI. As assembly, it needs no compiler target of its own.
struct QuadDot {
  static constexpr int kInputShift = 0;
  static constexpr int kRegistersEach = 1;

  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
#if HWY_TARGET <= HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return sum;
  }
};

#undef CONVLITE_X86

#else

HWY_INLINE IntegerVector nearest(Vector x) { return hn::NearestInt(x); }

HWY_INLINE ByteVector pack_bytes(const IntegerVector (&quarters)[4], hn::Vec<Shorts> zero_point) {
  const auto low = hn::SaturatedAdd(hn::ReorderDemote2To(Shorts(), quarters[0], quarters[1]), zero_point);
  const auto high = hn::SaturatedAdd(hn::ReorderDemote2To(Shorts(), quarters[2], quarters[3]), zero_point);
  return ByteVector(vqmovun_high_s16(vqmovun_s16(low.raw), high.raw));
}

/// Arm multiplies bytes of like sign only.
HWY_INLINE int8x16_t less_128(Vector bytes) { return veorq_s8(vreinterpretq_s8_f32(bytes.raw), vdupq_n_s8(-128)); }

struct WideningDot {
  static constexpr int kInputShift = 128;
  static constexpr int kRegistersEach = 2;

  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
    const int8x16_t inputs = less_128(a);
    const int8x16_t weights = vreinterpretq_s8_f32(b.raw);
    const IntegerVector dots(vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(inputs), vget_low_s8(weights))),
                                        vpaddlq_s16(vmull_high_s8(inputs, weights))));
    return hn::BitCast(Floats(), hn::BitCast(Integers(), sum) + dots);
  }
};

struct QuadDot {
  static constexpr int kInputShift = 128;
  static constexpr int kRegistersEach = 1;

  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) {
    asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(less_128(a)), "w"(b.raw));
    return sum;
  }
};

#endif

template <class Dot>
concept IntegerDot = requires { Dot::kInputShift; };

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
