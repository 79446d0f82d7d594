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

/// The operands of `Routines::blend_grid`.
struct Blending {
  const float* in;
  std::span<const Tap> outer;
  TapTable table;
  Sink out;
  Extent extent;
  bool streams = false;
  const float* ahead = nullptr;
  int64_t floats_ahead = 0;  ///< To fetch for each output row of each strip.
};

inline constexpr int64_t kLineFloats = 16;

/// `kVectors` vectors of columns, of which the last may be partial. Without `kGrid`, `outer` is not used.
template <Fold kFold, bool kGrid, int kVectors>
HWY_INLINE void blend_columns(const Blending& job, const Part& last) {
  float* out = job.out.data;
  const int64_t* starts = job.table.starts;
  for (int64_t row = 0; row < job.extent.rows; ++row, out += job.out.pitch) {
    for (int64_t i = 0; kGrid && i < job.floats_ahead; i += kLineFloats)
      __builtin_prefetch(job.ahead + row * job.floats_ahead + i, 0, 2);
    Vector totals[kVectors];
    CONVLITE_UNROLL for (Vector& total : totals) total = Folder<kFold>::start();
    for (size_t i = 0; i < (kGrid ? job.outer.size() : 1); ++i) {
      const Tap outer = kGrid ? job.outer[i] : Tap{0, 1};
      for (const Tap *tap = job.table.taps + starts[row], *end = job.table.taps + starts[row + 1]; tap < end; ++tap) {
        const Vector weight = splat(kGrid ? outer.weight * tap->weight : tap->weight);
        CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
          const float* from = job.in + outer.offset + tap->offset + v * kLanes;
          const Vector x = v + 1 < kVectors ? load(from) : last.load(from);
          totals[v] = kFold == Fold::Sum ? hn::MulAdd(x, weight, totals[v]) : Folder<kFold>::add(totals[v], x);
        }
      }
    }
    if (kGrid && job.streams) {
      CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) hn::Stream(totals[v], Floats(), out + v * kLanes);
      continue;
    }
    CONVLITE_UNROLL for (int v = 0; v + 1 < kVectors; ++v) store(totals[v], out + v * kLanes);
    last.store(totals[kVectors - 1], out + (kVectors - 1) * kLanes);
  }
}

inline constexpr int kStripVectors = 4;

/// Takes the columns in strips of `kVectors`, and what is left in narrower ones.
template <Fold kFold, bool kGrid, int kVectors = kStripVectors>
HWY_INLINE void blend_rows(Blending job) {
  constexpr int64_t kWhole = int64_t{kVectors - 1} * kLanes;
  for (; job.extent.columns > kWhole;
       job.extent.columns -= kWhole + kLanes, job.in += kWhole + kLanes, job.out.data += kWhole + kLanes) {
    blend_columns<kFold, kGrid, kVectors>(job, Part(job.extent.columns - kWhole));
    job.ahead += job.extent.rows * job.floats_ahead;
  }
  if constexpr (kVectors > 1) blend_rows<kFold, kGrid, kVectors / 2>(job);
}

inline void blend(Fold fold, const float* in, TapTable table, Sink out, Extent extent) {
  const Blending job{in, {}, table, out, extent};
  fold == Fold::Sum ? blend_rows<Fold::Sum, false>(job) : blend_rows<Fold::Max, false>(job);
}

inline void blend_grid(Fold fold, const float* in, std::span<const Tap> outer, TapTable table, Sink out, Extent extent,
                       bool streams, std::span<const float> ahead) {
  const int64_t strips = ceil_div(extent.columns, int64_t{kStripVectors} * kLanes);
  const bool in_whole_vectors = is_aligned(out.data) && out.pitch % kLanes == 0 && extent.columns % kLanes == 0;
  const Blending job{in,           outer,
                     table,        out,
                     extent,       streams && in_whole_vectors,
                     ahead.data(), ceil_div(std::ssize(ahead), std::max<int64_t>(strips * extent.rows, 1))};
  fold == Fold::Sum ? blend_rows<Fold::Sum, true>(job) : blend_rows<Fold::Max, true>(job);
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

/// Each pass over a row waits for the sum of the pass before. Taking a few rows through one pass at a time gives the
/// processor other work meanwhile.
inline constexpr int64_t kRowsTogether = 8;

inline void softmax(Source in, float factor, bool logarithm, Sink out, Extent extent) {
  const int64_t count = extent.columns;
  for (int64_t first = 0; first < extent.rows; first += kRowsTogether) {
    const int64_t rows = std::min(kRowsTogether, extent.rows - first);
    float totals[kRowsTogether];
    for (int64_t row = 0; row < rows; ++row) {
      // A NaN that this passes over still reaches the sum.
      const float* x = in.from(first + row).data;
      Vector largest = splat(-kInfinity);
      for_each_vector({1, count}, [&](int64_t, int64_t i, auto lanes) CONVLITE_LAMBDA {
        largest = hn::Max(largest, lanes.or_else(lanes.load(x + i), largest));
      });
      totals[row] = hn::GetLane(hn::MaxOfLanes(Floats(), largest));
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float* from = in.from(first + row).data;
      float* to = out.from(first + row).data;
      const Vector largest = splat(totals[row]);
      totals[row] = Folder<Fold::Sum>::row(from, count, [=](Vector x, int64_t i, auto lanes) CONVLITE_LAMBDA {
        __builtin_prefetch(from + extent.rows * in.pitch + i, 0, 2);
        const Vector exponent = (x - largest) * splat(factor);
        const Vector term = decay(exponent);
        lanes.store(logarithm ? exponent : term, to + i);
        return term;
      });
    }
    for (int64_t row = 0; row < rows; ++row) {
      float* to = out.from(first + row).data;
      const float sum = totals[row];
      // Near one, the sum has lost the bits of all terms but the largest, and the logarithm consists of them.
      const auto lesser_term = [](Vector x, int64_t, auto)
                                   CONVLITE_LAMBDA { return hn::IfThenElseZero(x < zero(), decay(x)); };
      const float excess = logarithm && sum < 2 ? Folder<Fold::Sum>::row(to, count, lesser_term) : sum - 1;
      const Vector scale = splat(logarithm ? 1 : 1 / sum);
      const Vector shift = splat(logarithm ? -std::log1p(excess) : 0);
      for_each_vector({1, count}, [=](int64_t, int64_t i, auto lanes) CONVLITE_LAMBDA {
        lanes.store(hn::MulAdd(lanes.load(to + i), scale, shift), to + i);
      });
    }
  }
}

inline void normalise(Source in, float epsilon, bool centred, const float* scale, const float* bias, Sink out,
                      Extent extent) {
  using Sum = Folder<Fold::Sum>;
  const int64_t count = extent.columns;
  for (int64_t first = 0; first < extent.rows; first += kRowsTogether) {
    const int64_t rows = std::min(kRowsTogether, extent.rows - first);
    float means[kRowsTogether] = {};
    float squares[kRowsTogether];
    for (int64_t row = 0; centred && row < rows; ++row)
      means[row] = Sum::row(in.from(first + row).data, count) / float(count);
    for (int64_t row = 0; row < rows; ++row) {
      const Vector mean = splat(means[row]);
      squares[row] = Sum::row(in.from(first + row).data, count,
                              [=](Vector x, int64_t, auto) CONVLITE_LAMBDA { return (x - mean) * (x - mean); });
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float* from = in.from(first + row).data;
      float* to = out.from(first + row).data;
      const Vector mean = splat(means[row]);
      const Vector gain = splat(1) / hn::Sqrt(splat(squares[row] / float(count) + epsilon));
      for_each_vector({1, count}, [=](int64_t, int64_t i, auto lanes) CONVLITE_LAMBDA {
        Vector y = (lanes.load(from + i) - mean) * gain;
        if (scale != nullptr) y *= lanes.load(scale + i);
        lanes.store(bias != nullptr ? y + lanes.load(bias + i) : y, to + i);
      });
    }
  }
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
