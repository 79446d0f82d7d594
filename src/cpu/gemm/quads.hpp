// What a product of 8-bit integers has of its own: its packed filters, and the way from its sums to its results.
// Four bytes that are neighbours in the sum travel as a quad, in the place of one float.
#pragma once

#include "cpu/gemm/panels.hpp"
#include "ops/integer.hpp"

namespace convlite::cpu {

inline constexpr int64_t kQuad = 4;

/// Of a quad, those that remain when two are widened in its place.
inline constexpr uint32_t kLowBytes = 0x00FF00FF;

/// The input channels in one element of a dense product: a quad, or half of one if they are widened to 16 bits.
inline int64_t channels_in_element(const Routines& simd) { return simd.bytes.widen != nullptr ? kQuad / 2 : kQuad; }

/// Splits an `ops::IntegerConv`'s epilogue between the routine that has the sums in registers, which does all of the
/// usual ones, and passes over floats that it has just written.
class IntegerFinish {
 public:
  /// The most columns in one call of `apply`.
  static constexpr int64_t kMostColumns = 512;

  explicit IntegerFinish(const Problem& problem, bool routine_adds = true);

  /// For filters [O, I, Kh, Kw] of which each element holds `count` neighbours along `axis`. Elements are in the order
  /// [Kh, Kw, I].
  PackedFilters::Form form(const Routines& simd, const Shape& weight, int axis, int64_t count) const;

  /// Makes a block of results, from output pixel `row` and channel `column` on. `sum(rows, floats, bytes)` must run
  /// the routine for some of the block's rows, and have it write `bytes` if they are present, or else `floats`.
  template <class Sum>
  void apply(const Routines& simd, const Call& call, int64_t row, int64_t column, Extent extent, const Sum& sum) const {
    const ByteSource residual = ByteSource{call.input<uint8_t>(ops::kResidual), residual_pitch_}.from(row, column);
    const ByteSink bytes = ByteSink{conv_.result ? call.output<uint8_t>() : nullptr, out_pitch_}.from(row, column);
    if (steps_) return sum(Range{0, extent.rows}, Sink{}, ByteResults{&*steps_, residual, bytes});
    alignas(64) float buffer[Staged::kCapacity];
    const int64_t most_rows = tile_multiple(Staged::kCapacity / extent.columns);
    for (int64_t first = 0; first < extent.rows; first += most_rows) {
      const Range rows{first, std::min(first + most_rows, extent.rows)};
      const Sink floats = conv_.result ? Sink{buffer, extent.columns}
                                       : Sink{call.output<float>(), out_pitch_}.from(row + first, column);
      sum(rows, floats, ByteResults{});
      finish_floats(simd, floats, residual.from(first), bytes.from(first), {rows.size(), extent.columns});
    }
  }

 private:
  /// Rounds down to whole register tiles.
  static int64_t tile_multiple(int64_t rows) { return rows >= 48 ? rows / 48 * 48 : rows / 8 * 8; }
  void finish_floats(const Routines& simd, Sink y, ByteSource residual, ByteSink out, Extent extent) const;

  ops::IntegerConv conv_;
  int64_t out_pitch_;
  int64_t residual_pitch_;
  std::optional<Requantisation> steps_;  // If the routine does it all.
};

}  // namespace convlite::cpu
