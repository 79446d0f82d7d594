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

/// Each round moves the lowest bit of an element's index to the top, so these swap its row and its column.
HWY_INLINE void transpose_square(Vector (&rows)[kLanes]) {
  CONVLITE_UNROLL for (int round = 1; round < kLanes; round *= 2) {
    Vector next[kLanes];
    CONVLITE_UNROLL for (int i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(Floats(), rows[2 * i + 1], rows[2 * i]);
      next[i + kLanes / 2] = hn::ConcatOdd(Floats(), rows[2 * i + 1], rows[2 * i]);
    }
    CONVLITE_UNROLL for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
}

/// No processor follows so many rows by itself, so the squares go along the longer side, and fetch ahead on it.
inline void transpose(const float* in, int64_t step, Sink out, Extent extent, bool streams) {
  constexpr int64_t kAhead = 64;
  const bool is_tall = extent.rows > extent.columns;
  streams = streams && is_aligned(out.data) && out.pitch % kLanes == 0 && extent.columns % kLanes == 0;
  for (int64_t outer = 0; outer < std::min(extent.rows, extent.columns); outer += kLanes) {
    for (int64_t inner = 0; inner < std::max(extent.rows, extent.columns); inner += kLanes) {
      const int64_t row = is_tall ? inner : outer;
      const int64_t column = is_tall ? outer : inner;
      const int64_t height = extent.rows - row;
      const int64_t width = extent.columns - column;
      const Part down(height);
      const Part across(width);
      const float* from = in + column * step + row;
      float* to = out.data + row * out.pitch + column;
      Vector square[kLanes];
      CONVLITE_UNROLL for (int i = 0; i < kLanes; ++i) {
        __builtin_prefetch(from + kAhead, 0, 2);
        square[i] = down.load(from);
        from += i + 1 < width ? step : 0;
      }
      transpose_square(square);
      CONVLITE_UNROLL for (int i = 0; i < kLanes; ++i, to += out.pitch) {
        if (i == height) break;
        if (!streams && !is_tall) __builtin_prefetch(to + kAhead, 1, 2);
        streams ? hn::Stream(square[i], Floats(), to) : across.store(square[i], to);
      }
    }
  }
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
  const bool fills_squares = std::min(extent.rows, extent.columns) > kLanes / 4;
  in.pitch == 1 && fills_squares ? transpose(in.data, step, out, extent, false) : copy_scalars(in, step, out, extent);
}

inline void stream(Source in, Sink out, Extent extent, const float* ahead) {
  extent = joined(extent, in.pitch, out.pitch);
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    int64_t i = std::min<int64_t>(-reinterpret_cast<uintptr_t>(out.data) / sizeof(float) % kLanes, extent.columns);
    if (i > 0) Part(i).store(Part(i).load(in.data), out.data);
    for (; i + kLanes <= extent.columns; i += kLanes, ahead += kLanes) {
      __builtin_prefetch(ahead, 0, 2);
      hn::Stream(load(in.data + i), Floats(), out.data + i);
    }
    if (const Part rest(extent.columns - i); i < extent.columns) rest.store(rest.load(in.data + i), out.data + i);
  }
}

inline void zip_bytes(Rows<const uint8_t> in, uint8_t* words, int64_t count) {
  int64_t i = 0;
  for (; i + int64_t{sizeof(Vector)} <= count; i += sizeof(Vector)) {
    const auto row = [&](int number) CONVLITE_LAMBDA { return hn::LoadU(Bytes(), in.data + number * in.pitch + i); };
    hn::StoreInterleaved4(row(0), row(1), row(2), row(3), Bytes(), words + 4 * i);
  }
  for (i *= 4; i < 4 * count; ++i) words[i] = in.data[i % 4 * in.pitch + i / 4];
}

inline void unzip_bytes(const uint8_t* words, Rows<uint8_t> out, int64_t count) {
  int64_t i = 0;
  for (; i + int64_t{sizeof(Vector)} <= count; i += sizeof(Vector)) {
    hn::Vec<Bytes> rows[4];
    hn::LoadInterleaved4(Bytes(), words + 4 * i, rows[0], rows[1], rows[2], rows[3]);
    CONVLITE_UNROLL for (int row = 0; row < 4; ++row) hn::StoreU(rows[row], Bytes(), out.data + row * out.pitch + i);
  }
  for (i *= 4; i < 4 * count; ++i) out.data[i % 4 * out.pitch + i / 4] = words[i];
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
    for (uint16_t bits = 0; i < extent.columns; ++i) {
      std::memcpy(&bits, in.data + i, sizeof bits);  // A file's tensors start at any byte.
      out.data[i] = brain ? bf16_to_float(bits) : f16_to_float(bits);
    }
  }
}

inline void narrow(DType dtype, Source in, Rows<uint16_t> out, Extent extent, bool streams) {
  [[maybe_unused]] constexpr int64_t kAhead = 1024;
  const bool brain = dtype == DType::BF16;
  extent = joined(extent, in.pitch, out.pitch);
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    [[maybe_unused]] const bool is_streamed = streams && is_aligned(out.data);
    int64_t i = 0;
    for (; i + kLanes <= extent.columns && (brain || kConvertsHalves); i += kLanes) {
      const Vector x = load(in.data + i);
      const auto bits = brain ? hn::TruncateTo(HalfWords(), hn::ShiftRight<16>(round_to_bf16(x)))
                              : hn::BitCast(HalfWords(), hn::DemoteTo(Halves(), x));
      // Half of the narrowest vector is too little to stream.
      if constexpr (kLanes > 4) {
        if (is_streamed) {
          __builtin_prefetch(in.data + i + kAhead, 0, 2);
          hn::Stream(bits, HalfWords(), out.data + i);
          continue;
        }
      }
      hn::StoreU(bits, HalfWords(), out.data + i);
    }
    for (; i < extent.columns; ++i) out.data[i] = brain ? float_to_bf16(in.data[i]) : float_to_f16(in.data[i]);
  }
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
