// Changes of strides, and conversions of the 16-bit floats.
#pragma once

#include "cpu/simd/elementwise.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

/// Element by element, with the longer side innermost.
inline void copy_scalars(Source in, int64_t step, Sink out, Extent extent) {
  int64_t out_step = 1;
  if (extent.columns < 8 && extent.rows > extent.columns) {
    std::swap(extent.rows, extent.columns);
    std::swap(in.pitch, step);
    std::swap(out.pitch, out_step);
  }
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    _Pragma("GCC unroll 4") for (int64_t column = 0; column < extent.columns; ++column) {
      std::memcpy(out.data + column * out_step, in.data + column * step, sizeof(float));
    }
  }
}

/// For an input whose pitch is one. It goes in squares of four, which every instruction set shuffles in eight steps.
inline void transpose(const float* in, int64_t step, Sink out, Extent extent) {
  const hn::FixedTag<float, 4> four;
  const Extent whole{extent.rows / 4 * 4, extent.columns / 4 * 4};
  for (int64_t row = 0; row < whole.rows; row += 4) {
    for (int64_t column = 0; column < whole.columns; column += 4) {
      const float* from = in + column * step + row;
      float* to = out.data + row * out.pitch + column;
      const auto a = hn::LoadU(four, from);
      const auto b = hn::LoadU(four, from + step);
      const auto c = hn::LoadU(four, from + 2 * step);
      const auto d = hn::LoadU(four, from + 3 * step);
      const auto low_ac = hn::InterleaveLower(four, a, c);
      const auto low_bd = hn::InterleaveLower(four, b, d);
      const auto high_ac = hn::InterleaveUpper(four, a, c);
      const auto high_bd = hn::InterleaveUpper(four, b, d);
      hn::StoreU(hn::InterleaveLower(four, low_ac, low_bd), four, to);
      hn::StoreU(hn::InterleaveUpper(four, low_ac, low_bd), four, to + out.pitch);
      hn::StoreU(hn::InterleaveLower(four, high_ac, high_bd), four, to + 2 * out.pitch);
      hn::StoreU(hn::InterleaveUpper(four, high_ac, high_bd), four, to + 3 * out.pitch);
    }
  }
  copy_scalars({in + whole.columns * step, 1}, step, out.from(0, whole.columns),
               {whole.rows, extent.columns - whole.columns});
  copy_scalars({in + whole.rows, 1}, step, out.from(whole.rows), {extent.rows - whole.rows, extent.columns});
}

/// For a step of two, which channel shuffles and space-to-depth give.
inline void copy_alternate(Source in, Sink out, Extent extent) {
  // The last vector of a row must not read the gap after its last element.
  const int64_t last = (extent.columns - 1) / kLanes * kLanes;
  const int64_t span = 2 * (extent.columns - last) - 1;
  const Part lanes(extent.columns - last);
  const Part low(span);
  const Part high(std::max<int64_t>(span - kLanes, 1));
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    const float* from = in.data;
    for (int64_t column = 0; column < last; column += kLanes, from += int64_t{2} * kLanes) {
      store(hn::ConcatEven(Floats(), load(from + kLanes), load(from)), out.data + column);
    }
    lanes.store(hn::ConcatEven(Floats(), span > kLanes ? high.load(from + kLanes) : zero(), low.load(from)),
                out.data + last);
  }
}

inline void copy(Source in, int64_t step, Sink out, Extent extent) {
  if (step == 1) return unary({}, in, out, extent);
  if (step == 2) return copy_alternate(in, out, extent);
  if (step == 0) {
    return for_each_vector(extent, [=](int64_t row, int64_t column, auto lanes) CONVLITE_LAMBDA {
      float value = 0;
      std::memcpy(&value, in.data + row * in.pitch, sizeof value);
      lanes.store(splat(value), out.data + row * out.pitch + column);
    });
  }
  in.pitch == 1 ? transpose(in.data, step, out, extent) : copy_scalars(in, step, out, extent);
}

using Words = hn::RebindToUnsigned<Floats>;
using HalfWords = hn::Rebind<uint16_t, Floats>;
using Halves = hn::Rebind<hwy::float16_t, Floats>;

/// Without the instructions, Highway's float16 conversions neither round nor keep infinities.
inline constexpr bool kConvertsHalves = !HWY_ARCH_X86 || kLanes > 4;

/// The bits of the nearest bfloat16, ties to even, in the high half of each lane.
HWY_INLINE hn::Vec<Words> round_to_bf16(Vector x) {
  const auto bits = hn::BitCast(Words(), x);
  const auto rounded = bits + hn::Set(Words(), 0x7FFF) + (hn::ShiftRight<16>(bits) & hn::Set(Words(), 1));
  return hn::IfThenElse(hn::RebindMask(Words(), x == x), rounded, bits | hn::Set(Words(), 0x400000));
}

inline void widen(DType dtype, Rows<const uint16_t> in, Sink out, Extent extent) {
  const bool brain = dtype == DType::BF16;
  extent = joined(extent, in.pitch, out.pitch);
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    int64_t i = 0;
    for (; i + kLanes <= extent.columns && (brain || kConvertsHalves); i += kLanes) {
      const auto bits = hn::LoadU(HalfWords(), in.data + i);
      store(brain ? hn::BitCast(Floats(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), bits)))
                  : hn::PromoteTo(Floats(), hn::LoadU(Halves(), reinterpret_cast<const hwy::float16_t*>(in.data + i))),
            out.data + i);
    }
    for (; i < extent.columns; ++i) out.data[i] = brain ? bf16_to_float(in.data[i]) : f16_to_float(in.data[i]);
  }
}

inline void narrow(DType dtype, Source in, Rows<uint16_t> out, Extent extent) {
  const bool brain = dtype == DType::BF16;
  extent = joined(extent, in.pitch, out.pitch);
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    int64_t i = 0;
    for (; i + kLanes <= extent.columns && (brain || kConvertsHalves); i += kLanes) {
      const Vector x = load(in.data + i);
      if (brain) {
        hn::StoreU(hn::TruncateTo(HalfWords(), hn::ShiftRight<16>(round_to_bf16(x))), HalfWords(), out.data + i);
      } else {
        hn::StoreU(hn::DemoteTo(Halves(), x), Halves(), reinterpret_cast<hwy::float16_t*>(out.data + i));
      }
    }
    for (; i < extent.columns; ++i) out.data[i] = brain ? float_to_bf16(in.data[i]) : float_to_f16(in.data[i]);
  }
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
