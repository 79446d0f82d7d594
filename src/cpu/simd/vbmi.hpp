// A table of 256 bytes fits four registers, from which AVX-512 VBMI picks 64 entries at a time.
#pragma once

#include "cpu/simd/bytes.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

/// By the low seven bits of each index.
HWY_INLINE ByteVector pick(ByteVector indices, ByteVector first, ByteVector second) {
  asm("vpermi2b %2, %1, %0" : "+v"(indices.raw) : "v"(first.raw), "v"(second.raw));
  return indices;
}

inline void lookup_by_permuting(const uint8_t* table, ByteSource in, ByteSink out, Extent extent) {
  extent = joined(extent, in.pitch, out.pitch);
  ByteVector parts[4];
  CONVLITE_UNROLL for (int i = 0; i < 4; ++i) parts[i] = hn::LoadU(Bytes(), table + i * kBytes);
  const auto entries = [&](ByteVector x) CONVLITE_LAMBDA {
    return hn::IfThenElse(hn::MaskFromVec(x), pick(x, parts[2], parts[3]), pick(x, parts[0], parts[1]));
  };
  const int64_t whole = extent.columns / kBytes * kBytes;
  const auto rest = hn::FirstN(Bytes(), extent.columns - whole);
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    for (int64_t i = 0; i < whole; i += kBytes)
      hn::StoreU(entries(hn::LoadU(Bytes(), in.data + i)), Bytes(), out.data + i);
    if (whole < extent.columns)
      hn::BlendedStore(entries(hn::MaskedLoad(rest, Bytes(), in.data + whole)), rest, Bytes(), out.data + whole);
  }
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
