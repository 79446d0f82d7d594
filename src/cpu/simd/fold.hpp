// The loops that combine many elements into one: pooling, resizing, reductions, softmax and normalisation.
#pragma once

#include "cpu/simd/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

template <Fold kFold>
struct Folder {
  static HWY_INLINE Vector start() {
    return splat(kFold == Fold::Max ? -kInfinity : kFold == Fold::Min ? kInfinity : kFold == Fold::Product ? 1 : 0);
  }
  static HWY_INLINE Vector add(Vector total, Vector x) {
    return kFold == Fold::Max       ? larger(x, total)
           : kFold == Fold::Min     ? smaller(x, total)
           : kFold == Fold::Product ? total * x
                                    : total + x;
  }

  /// The fold of a vector's lanes.
  static HWY_INLINE float across(Vector x) {
    if constexpr (kFold == Fold::Sum) return hn::GetLane(hn::SumOfLanes(Floats(), x));
    CONVLITE_UNROLL for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      const auto partners = hn::Iota(Integers(), 0) ^ hn::Set(Integers(), distance);
      x = add(x, hn::TableLookupLanes(x, hn::IndicesFromVec(Floats(), partners)));
    }
    return hn::GetLane(x);
  }

  /// Of `term(x)` over a row. Partial totals of limited length keep long sums accurate.
  template <class Term>
  static HWY_INLINE float row(const float* in, int64_t count, const Term& term) {
    constexpr int64_t kPartial = int64_t{64} * kLanes;
    Vector total = start();
    for (int64_t first = 0; first < count; first += kPartial) {
      Vector partial = start();
      for_each_vector({1, std::min(kPartial, count - first)}, [&](int64_t, int64_t i, auto lanes) CONVLITE_LAMBDA {
        partial = add(partial, lanes.or_else(term(lanes.load(in + first + i), first + i, lanes), start()));
      });
      total = add(total, partial);
    }
    return across(total);
  }
  static HWY_INLINE float row(const float* in, int64_t count) {
    return row(in, count, [](Vector x, int64_t, auto) CONVLITE_LAMBDA { return x; });
  }
};

/// Calls `body(folder)` with the type for `fold`.
template <class Body>
HWY_INLINE void with_folder(Fold fold, const Body& body) {
  if (fold == Fold::Sum) return body(Folder<Fold::Sum>());
  if (fold == Fold::Max) return body(Folder<Fold::Max>());
  fold == Fold::Min ? body(Folder<Fold::Min>()) : body(Folder<Fold::Product>());
}

/// `kVectors` vectors of columns, of which the last may be partial.
template <Fold kFold, int kVectors>
HWY_INLINE void blend_columns(const float* in, TapTable table, Sink out, int64_t rows, const Part& last) {
  for (int64_t row = 0; row < rows; ++row, out.data += out.pitch) {
    Vector totals[kVectors];
    CONVLITE_UNROLL for (Vector& total : totals) total = Folder<kFold>::start();
    for (const Tap *tap = table.taps + table.starts[row], *end = table.taps + table.starts[row + 1]; tap < end; ++tap) {
      CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
        const float* from = in + tap->offset + v * kLanes;
        const Vector x = v + 1 < kVectors ? load(from) : last.load(from);
        totals[v] =
            kFold == Fold::Sum ? hn::MulAdd(x, splat(tap->weight), totals[v]) : Folder<kFold>::add(totals[v], x);
      }
    }
    CONVLITE_UNROLL for (int v = 0; v + 1 < kVectors; ++v) store(totals[v], out.data + v * kLanes);
    last.store(totals[kVectors - 1], out.data + (kVectors - 1) * kLanes);
  }
}

/// Takes the columns in strips of `kVectors`, and what is left in narrower ones.
template <Fold kFold, int kVectors = 4>
void blend_rows(const float* in, TapTable table, Sink out, Extent extent) {
  constexpr int64_t kWhole = int64_t{kVectors - 1} * kLanes;
  for (; extent.columns > kWhole;
       extent.columns -= kWhole + kLanes, in += kWhole + kLanes, out.data += kWhole + kLanes) {
    blend_columns<kFold, kVectors>(in, table, out, extent.rows, Part(extent.columns - kWhole));
  }
  if constexpr (kVectors > 1) blend_rows<kFold, kVectors / 2>(in, table, out, extent);
}

inline void blend(Fold fold, const float* in, TapTable table, Sink out, Extent extent) {
  (fold == Fold::Sum ? blend_rows<Fold::Sum> : blend_rows<Fold::Max>)(in, table, out, extent);
}

inline void fold_rows(Fold fold, Source in, Extent extent, float factor, float* out) {
  // A few rows at a time, so that the input is read nearly in order.
  constexpr int64_t kBand = 16;
  with_folder(fold, [=](auto folder) CONVLITE_LAMBDA {
    for (int64_t first = 0; first < extent.rows; first += kBand) {
      const int64_t end = std::min(extent.rows, first + kBand);
      const Vector scale = splat(end == extent.rows ? factor : 1);
      for_each_vector({1, extent.columns}, [=](int64_t, int64_t column, auto lanes) CONVLITE_LAMBDA {
        Vector total = folder.start();
        for (int64_t row = first; row < end; ++row)
          total = folder.add(total, lanes.load(in.data + row * in.pitch + column));
        lanes.store((first == 0 ? total : folder.add(total, lanes.load(out + column))) * scale, out + column);
      });
    }
  });
}

inline void fold_columns(Fold fold, Source in, Extent extent, float factor, Sink out) {
  with_folder(fold, [=](auto folder) CONVLITE_LAMBDA {
    for (int64_t row = 0; row < extent.rows; ++row) {
      out.data[row * out.pitch] = folder.row(in.data + row * in.pitch, extent.columns) * factor;
    }
  });
}

inline void softmax(Source in, float factor, bool logarithm, Sink out, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    const Vector largest = splat(Folder<Fold::Max>::row(in.data, extent.columns));
    const float sum =
        Folder<Fold::Sum>::row(in.data, extent.columns, [=](Vector x, int64_t i, auto lanes) CONVLITE_LAMBDA {
          const Vector exponent = (x - largest) * splat(factor);
          const Vector term = decay(exponent);
          lanes.store(logarithm ? exponent : term, out.data + i);
          return term;
        });
    const Vector scale = splat(logarithm ? 1 : 1 / sum);
    // Near one, the sum has lost the bits of all terms but the largest, and the logarithm consists of them.
    const auto lesser_term = [](Vector x, int64_t, auto)
                                 CONVLITE_LAMBDA { return hn::IfThenElseZero(x < zero(), decay(x)); };
    const float excess = logarithm && sum < 2 ? Folder<Fold::Sum>::row(out.data, extent.columns, lesser_term) : sum - 1;
    const Vector shift = splat(logarithm ? -std::log1p(excess) : 0);
    for_each_vector({1, extent.columns}, [=](int64_t, int64_t i, auto lanes) CONVLITE_LAMBDA {
      lanes.store(hn::MulAdd(lanes.load(out.data + i), scale, shift), out.data + i);
    });
  }
}

inline void normalise(Source in, float epsilon, bool centred, Sink out, Extent extent) {
  using Sum = Folder<Fold::Sum>;
  const auto count = float(extent.columns);
  for (int64_t row = 0; row < extent.rows; ++row, in.data += in.pitch, out.data += out.pitch) {
    const Vector mean = splat(centred ? Sum::row(in.data, extent.columns) / count : 0);
    const float squares = Sum::row(in.data, extent.columns,
                                   [=](Vector x, int64_t, auto) CONVLITE_LAMBDA { return (x - mean) * (x - mean); });
    const Vector gain = splat(1) / hn::Sqrt(splat(squares / count + epsilon));
    for_each_vector({1, extent.columns}, [=](int64_t, int64_t i, auto lanes) CONVLITE_LAMBDA {
      lanes.store((lanes.load(in.data + i) - mean) * gain, out.data + i);
    });
  }
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
