// Booleans as the floats zero and one, and choices by them.
#pragma once

#include "cpu/simd/copy.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

using Flags = hn::Rebind<uint8_t, Floats>;

inline void from_bools(Rows<const uint8_t> in, Sink out, Extent extent) {
  extent = joined(extent, in.pitch, out.pitch);
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    int64_t i = 0;
    for (; i + kLanes <= extent.columns; i += kLanes) {
      const auto bytes = hn::PromoteTo(Integers(), hn::LoadU(Flags(), in.data + i));
      store(hn::ConvertTo(Floats(), hn::Min(bytes, hn::Set(Integers(), 1))), out.data + i);
    }
    for (; i < extent.columns; ++i) out.data[i] = in.data[i] != 0 ? 1 : 0;
  }
}

inline void to_bools(Source in, Rows<uint8_t> out, Extent extent) {
  extent = joined(extent, in.pitch, out.pitch);
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    int64_t i = 0;
    for (; i + kLanes <= extent.columns; i += kLanes) {
      const auto is_zero = hn::RebindMask(Integers(), load(in.data + i) == zero());
      hn::StoreU(hn::DemoteTo(Flags(), hn::IfThenZeroElse(is_zero, hn::Set(Integers(), 1))), Flags(), out.data + i);
    }
    for (; i < extent.columns; ++i) out.data[i] = in.data[i] != 0 ? 1 : 0;
  }
}

inline void select(Source condition, Source yes, Source no, Sink out, Extent extent) {
  for_each_vector(extent, [=](int64_t row, int64_t column, auto lanes) CONVLITE_LAMBDA {
    const auto at = [&](Source rows) CONVLITE_LAMBDA { return lanes.load(rows.data + row * rows.pitch + column); };
    lanes.store(hn::IfThenElse(at(condition) == zero(), at(no), at(yes)), out.data + row * out.pitch + column);
  });
}

inline void best_rows(Source in, Extent extent, bool largest, float* positions) {
  for_each_vector({1, extent.columns}, [=](int64_t, int64_t column, auto lanes) CONVLITE_LAMBDA {
    Vector best = lanes.load(in.data + column);
    Vector position = zero();
    for (int64_t row = 1; row < extent.rows; ++row) {
      const Vector x = lanes.load(in.data + row * in.pitch + column);
      const auto better = largest ? hn::AndNot(x <= best, best == best) : hn::AndNot(x >= best, x == x);
      position = hn::IfThenElse(better, splat(float(row)), position);
      best = hn::IfThenElse(better, x, best);
    }
    lanes.store(position, positions + column);
  });
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
