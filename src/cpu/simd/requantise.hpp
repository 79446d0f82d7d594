// From a tile of int32 sums in registers to rows of bytes.
#pragma once

#include "cpu/simd/byte_instructions.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

inline constexpr int kBytes = 4 * kLanes;

/// Calls `body(row, column, tag)` for each vector of a block, with the widest tag that a row fills. A row's last vector
/// overlaps the one before it.
template <int kWidth = kBytes, class Body>
HWY_INLINE void for_each_byte_vector(Extent extent, const Body& body) {
  if constexpr (kWidth > 1) {
    if (extent.columns < kWidth) return for_each_byte_vector<(kWidth > 8 ? kWidth / 2 : 1)>(extent, body);
  }
  const hn::FixedTag<uint8_t, kWidth> tag;
  const int64_t last = extent.columns - kWidth;
  for (int64_t row = 0; row < extent.rows && last >= 0; ++row) {
    for (int64_t column = 0; column < last; column += kWidth) body(row, column, tag);
    body(row, last, tag);
  }
}

HWY_NOINLINE inline void copy_bytes(ByteSource in, ByteSink out, Extent extent) {
  for_each_byte_vector(extent, [=](int64_t row, int64_t column, auto tag) CONVLITE_LAMBDA {
    hn::StoreU(hn::LoadU(tag, in.data + row * in.pitch + column), tag, out.data + row * out.pitch + column);
  });
}

/// Stores `kCount` bytes of a vector, from `kFirst` on.
template <int kFirst, int kCount, class Tag>
HWY_INLINE void store_bytes(Tag tag, hn::Vec<Tag> bytes, uint8_t* to) {
  constexpr int kHalf = hn::MaxLanes(Tag()) / 2;
  const hn::Half<Tag> half;
  if constexpr (kCount == 2 * kHalf) {
    hn::StoreU(bytes, tag, to);
  } else if constexpr (kFirst >= kHalf) {
    store_bytes<kFirst - kHalf, kCount>(half, hn::UpperHalf(half, bytes), to);
  } else if constexpr (kFirst + kCount <= kHalf) {
    store_bytes<kFirst, kCount>(half, hn::LowerHalf(half, bytes), to);
  } else {
    store_bytes<kFirst, kHalf - kFirst>(half, hn::LowerHalf(half, bytes), to);
    store_bytes<0, kFirst + kCount - kHalf>(half, hn::UpperHalf(half, bytes), to + kHalf - kFirst);
  }
}

/// Makes floats of the sums. The rows of `IntegerHeader` are `pitch` apart, and their vectors `step`.
template <int kRows, int kVectors>
HWY_INLINE void scale_sums(const float* header, int64_t pitch, int64_t step, Vector (&sums)[kRows][kVectors]) {
  CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Vector scale = load(header + kScaleRow * pitch + v * step);
    const Vector bias = load(header + kBiasRow * pitch + v * step);
    CONVLITE_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] =
        hn::MulAdd(hn::ConvertTo(Floats(), hn::BitCast(Integers(), sums[r][v])), scale, bias);
  }
}

/// A tile's residuals and results in whole vectors. Where its columns do not fill them, they pass through a buffer.
template <int kRows, int kVectors>
class ByteTile {
 public:
  /// It is kept apart so that the rest can stay in registers.
  using Buffer = uint8_t[kRows * kVectors * kLanes];

  HWY_INLINE ByteTile(const ByteResults& results, int64_t row, int64_t column, Extent extent, Buffer& buffer)
      : steps_(results.steps),
        residual_(results.residual.from(row, column)),
        out_(results.out.from(row, column)),
        extent_(extent),
        buffer_(buffer) {
    if (residual_.data == nullptr) return;
    if (HWY_LIKELY(extent.columns == kWidth)) {
      CONVLITE_UNROLL for (int r = 0; r < kRows; ++r) __builtin_prefetch(residual_.data + r * residual_.pitch);
      return;
    }
    copy_bytes(residual_, {buffer_, kWidth}, extent);
    residual_ = {buffer_, kWidth};
  }

  /// With a residual, the extent must have all `kRows`.
  HWY_INLINE void store(Vector (&y)[kRows][kVectors]) {
    if (steps_->slope != 1) {
      const Vector slope = splat(steps_->slope);
      update(y, [=](Vector x, int, int) CONVLITE_LAMBDA { return hn::Max(x, x * slope); });
    }
    if (residual_.data != nullptr) add_residual(y);
    const bool is_whole = extent_.columns == kWidth;
    store_rows(y, is_whole ? out_ : ByteSink{buffer_, kWidth});
    if (HWY_UNLIKELY(!is_whole)) copy_bytes({buffer_, kWidth}, out_, extent_);
  }

 private:
  static constexpr int kWidth = kVectors * kLanes;
  static constexpr int kRowsInVector = 4 / kVectors;

  template <class Change>
  static HWY_INLINE void update(Vector (&y)[kRows][kVectors], const Change& change) {
    CONVLITE_UNROLL for (int r = 0; r < kRows; ++r) {
      CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) y[r][v] = change(y[r][v], r, v);
    }
  }

  HWY_INLINE void add_residual(Vector (&y)[kRows][kVectors]) const {
    const Requantisation& steps = *steps_;
    if (steps.rescales) {
      update(y, [&](Vector x, int, int) CONVLITE_LAMBDA { return clamped(steps.clamp, x); });
      if (steps.rounds) update(y, [](Vector x, int, int) CONVLITE_LAMBDA { return hn::Round(x); });
      update(y,
             [&](Vector x, int, int) CONVLITE_LAMBDA { return hn::MulAdd(x, splat(steps.gain), splat(steps.shift)); });
    }
    const ByteSource residual = residual_;
    update(y, [&](Vector x, int r, int v) CONVLITE_LAMBDA {
      const Vector other = load_bytes(residual.data + r * residual.pitch + v * kLanes);
      return hn::MulAdd(other, splat(steps.residual_gain), x);
    });
  }

  HWY_INLINE void store_rows(const Vector (&y)[kRows][kVectors], ByteSink out) const {
    const ByteVector highest = hn::Set(Bytes(), steps_->highest);
    const auto zero_point = hn::Set(Shorts(), steps_->zero_point);
    const ByteVector lowest = hn::Set(Bytes(), steps_->lowest);
    const int64_t rows = extent_.rows;
    CONVLITE_UNROLL for (int first = 0; first < kRows; first += kRowsInVector) {
      IntegerVector quarters[4];
      CONVLITE_UNROLL for (int i = 0; i < 4; ++i) {
        const int r = first + i / kVectors;
        const bool is_used = i < kRowsInVector * kVectors && r < kRows;
        quarters[i] = is_used ? nearest(y[r][i % kVectors]) : quarters[0];
      }
      const ByteVector packed = hn::Clamp(pack_bytes(quarters, zero_point), lowest, highest);
      store_packed<0>(packed, std::min<int64_t>(kRows, rows) - first, out);
    }
  }

  /// Stores the first `rows` of those in a vector, and moves `out` past them.
  template <int kRow>
  static HWY_INLINE void store_packed(ByteVector packed, int64_t rows, ByteSink& out) {
    if (HWY_UNLIKELY(kRow >= rows)) return;
    store_bytes<kRow * kWidth, kWidth>(Bytes(), packed, out.data);
    out.data += out.pitch;
    if constexpr (kRow + 1 < kRowsInVector) store_packed<kRow + 1>(packed, rows, out);
  }

  const Requantisation* steps_;
  ByteSource residual_;
  ByteSink out_;
  Extent extent_;
  uint8_t* buffer_;
};

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
