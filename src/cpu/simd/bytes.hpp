// The loops over blocks of 8-bit integers that do not multiply.
#pragma once

#include "cpu/simd/elementwise.hpp"
#include "cpu/simd/requantise.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

inline void interleave(const std::array<const uint8_t*, 4>& planes, int64_t pitch, Sink out, Extent extent) {
  for_each_byte_vector(joined(extent, pitch, out.pitch), [=](int64_t row, int64_t column, auto tag) CONVLITE_LAMBDA {
    const int64_t at = row * pitch + column;
    hn::StoreInterleaved4(hn::LoadU(tag, planes[0] + at), hn::LoadU(tag, planes[1] + at),
                          hn::LoadU(tag, planes[2] + at), hn::LoadU(tag, planes[3] + at), tag,
                          reinterpret_cast<uint8_t*>(out.data + row * out.pitch + column));
  });
}

inline void widen_bytes(Source in, int64_t /*step*/, Sink out, Extent extent) {
  const ByteSource bytes{reinterpret_cast<const uint8_t*>(in.data), 4 * in.pitch};
  const Rows<int16_t> shorts{reinterpret_cast<int16_t*>(out.data), 2 * out.pitch};
  extent = joined({extent.rows, 2 * extent.columns}, bytes.pitch, shorts.pitch);
  for_each_byte_vector<kBytes / 2>(extent, [=]<class Tag>(int64_t row, int64_t column, Tag tag) CONVLITE_LAMBDA {
    const hn::Rebind<int16_t, Tag> wide;
    hn::StoreU(hn::PromoteTo(wide, hn::LoadU(tag, bytes.data + row * bytes.pitch + column)), wide,
               shorts.data + row * shorts.pitch + column);
  });
}

inline void largest(const uint8_t* in, TapTable table, ByteSink out, Extent extent) {
  for_each_byte_vector(extent, [=](int64_t row, int64_t column, auto tag) CONVLITE_LAMBDA {
    auto most = hn::Zero(tag);
    for (const Tap *tap = table.taps + table.starts[row], *end = table.taps + table.starts[row + 1]; tap < end; ++tap)
      most = hn::Max(most, hn::LoadU(tag, in + tap->offset + column));
    hn::StoreU(most, tag, out.data + row * out.pitch + column);
  });
}

inline void lookup(const uint8_t* table, ByteSource in, ByteSink out, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    _Pragma("GCC unroll 8") for (int64_t column = 0; column < extent.columns; ++column) {
      out.data[column] = table[in.data[column]];
    }
  }
}

/// Steps of one and two are fast: space-to-depth gives the latter.
inline void copy_spaced_bytes(ByteSource in, int64_t step, ByteSink out, Extent extent) {
  if (step == 1) return copy_bytes(in, out, joined(extent, in.pitch, out.pitch));
  // Vectors leave out the last column, past which they would read.
  const int64_t in_vectors = step == 2 ? extent.columns - 1 : 0;
  for_each_byte_vector({extent.rows, in_vectors}, [=](int64_t row, int64_t column, auto tag) CONVLITE_LAMBDA {
    decltype(hn::Zero(tag)) even;
    decltype(hn::Zero(tag)) odd;
    hn::LoadInterleaved2(tag, in.data + row * in.pitch + 2 * column, even, odd);
    hn::StoreU(even, tag, out.data + row * out.pitch + column);
  });
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    for (int64_t column = in_vectors; column < extent.columns; ++column) out.data[column] = in.data[column * step];
  }
}

/// `steps` takes a vector of reals to the grid's steps.
template <class Steps>
HWY_INLINE void quantise_steps(Source in, int32_t zero_point, ByteSink out, Extent extent, const Steps& steps) {
  extent = joined(extent, in.pitch, out.pitch);
  const auto zero = hn::Set(Shorts(), int16_t(zero_point));
  const auto rounded = [&](Vector x) CONVLITE_LAMBDA { return nearest(hn::Min(steps(x), splat(255))); };
  const int64_t whole = extent.columns / kBytes * kBytes;
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    for (int64_t column = 0; column < whole; column += kBytes) {
      IntegerVector quarters[4];
      CONVLITE_UNROLL for (int v = 0; v < 4; ++v) quarters[v] = rounded(load(in.data + column + v * kLanes));
      hn::StoreU(pack_bytes(quarters, zero), Bytes(), out.data + column);
    }
    for (int64_t column = whole; column < extent.columns; column += kLanes) {
      const int64_t count = extent.columns - column;
      const IntegerVector some = rounded(Part(count).load(in.data + column));
      const ByteVector packed = pack_bytes({some, some, some, some}, zero);
      uint8_t last[kLanes];
      store_bytes<0, kLanes>(Bytes(), packed, count >= kLanes ? out.data + column : last);
      if (count < kLanes) std::memcpy(out.data + column, last, count);
    }
  }
}

inline void quantise(Source in, const ops::Quantisation& grid, bool divides, ByteSink out, Extent extent) {
  const Vector scale = splat(divides ? grid.scale : 1 / grid.scale);
  if (divides)
    return quantise_steps(in, grid.zero_point, out, extent, [=](Vector x) CONVLITE_LAMBDA { return x / scale; });
  quantise_steps(in, grid.zero_point, out, extent, [=](Vector x) CONVLITE_LAMBDA { return x * scale; });
}

inline void dequantise(ByteSource in, const ops::Quantisation& grid, Sink out, Extent extent) {
  extent = joined(extent, in.pitch, out.pitch);
  const auto zero = float(grid.zero_point);
  const float scale = grid.scale;
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    int64_t i = 0;
    for (; i + kLanes <= extent.columns; i += kLanes)
      store((load_bytes(in.data + i) - splat(zero)) * splat(scale), out.data + i);
    for (; i < extent.columns; ++i) out.data[i] = (float(in.data[i]) - zero) * scale;
  }
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
