// The matrix product under every convolution: a tile of sums in registers, elements of A broadcast, vectors of B.
#pragma once

#include "cpu/simd/requantise.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

inline constexpr int kPanelVectors = kRegisters / 8;
static_assert(kPanelVectors * kLanes <= kWidestPanel);

/// The registers hold the sums, a row of B and an element of A. Past eight rows, their addresses would not fit.
template <class Dot>
constexpr int tallest_tile(int vectors) {
  const int operands = Dot::kRegistersEach * (vectors + 1);
  const int temporaries = Dot::kRegistersEach > 1 ? 2 : HWY_NATIVE_FMA ? 0 : 1;
  return std::min(8, (kRegisters - operands - temporaries) / vectors);
}

/// Spreads the fetching of the next panel over this one's multiplies, so that memory and arithmetic overlap.
struct Lookahead {
  uintptr_t address;
  uintptr_t step;
};

template <class Dot, int kRows, int kVectors>
HWY_INLINE void accumulate(const Product& product, int64_t first, Lookahead& ahead, Vector (&sums)[kRows][kVectors]) {
  const float* a[kRows];
  CONVLITE_UNROLL for (int r = 0; r < kRows; ++r) {
    a[r] = product.a.data +
           (product.row_offsets != nullptr ? product.row_offsets[first + r] : (first + r) * product.a.pitch);
  }
  const float* b = product.b;
  for (const Run& run : product.runs) {
    int64_t k = run.begin;
    do {
      Vector weights[kVectors];
      CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v, b += kLanes) weights[v] = load(b);
      if constexpr (kVectors > 1) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead.address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
        ahead.address += ahead.step;
      }
      CONVLITE_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vector element = splat(a[r][k]);
        CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Dot::add(element, weights[v], sums[r][v]);
      }
    } while (++k < run.end);
  }
}

/// Finishes and stores the rows from `first` on, whose sums `sum(sums)` gives.
template <bool kIntegers, int kRows, int kVectors, class Sum>
HWY_INLINE void make_tile(const Product& product, int64_t first, const Part& last, const Sum& sum) {
  constexpr int kLast = kVectors - 1;
  Vector sums[kRows][kVectors];
  if constexpr (kIntegers) {
    alignas(64) typename ByteTile<kRows, kVectors>::Buffer buffer;
    ByteTile<kRows, kVectors> bytes(product.bytes, first, 0, {kRows, product.extent.columns}, buffer);
    sum(sums);
    scale_sums(product.bias, int64_t{kVectors} * kLanes, kLanes, sums);
    if (product.bytes.steps != nullptr) return bytes.store(sums);
  } else {
    const Source addend = product.addend.from(first);
    if (addend.data != nullptr) {
      for (int r = 0; r < kRows; ++r) {
        CONVLITE_UNROLL for (int c = 0; c < kVectors * kLanes; c += 16)
            __builtin_prefetch(addend.data + r * addend.pitch + c);
      }
    }
    sum(sums);
    if (addend.data != nullptr) {
      const float* row = addend.data;
      CONVLITE_UNROLL for (int r = 0; r < kRows; ++r, row += addend.pitch) {
        CONVLITE_UNROLL for (int v = 0; v < kLast; ++v) sums[r][v] += load(row + v * kLanes);
        sums[r][kLast] += last.load(row + kLast * kLanes);
      }
    }
    const Clamp clamp = product.clamp;
    CONVLITE_UNROLL for (auto& row : sums) { CONVLITE_UNROLL for (Vector& each : row) each = clamped(clamp, each); }
  }
  const int64_t pitch = product.out.pitch;
  float* row = product.out.data + first * pitch;
  CONVLITE_UNROLL for (int r = 0; r < kRows; ++r, row += pitch) store_row(sums[r], last, row);
}

/// The rows from `first` up to `end`, which are a multiple of `kRows`.
template <class Dot, int kRows, int kVectors>
void multiply_tiles(const Product& product, int64_t first, int64_t end, Lookahead& lookahead) {
  const Part last(product.extent.columns - int64_t{kVectors - 1} * kLanes);
  Lookahead ahead = lookahead;
  for (; first < end; first += kRows) {
    make_tile<IntegerDot<Dot>, kRows, kVectors>(
        product, first, last, [&](Vector(&sums)[kRows][kVectors]) CONVLITE_LAMBDA {
          CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) {
            const Vector bias = product.bias != nullptr ? load(product.bias + v * kLanes) : zero();
            CONVLITE_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
          }
          accumulate<Dot>(product, first, ahead, sums);
        });
  }
  lookahead = ahead;
}

/// Cuts the rows into tiles whose heights differ by one at most, since a very short tile would waste the multipliers.
template <class Dot, int kVectors, int... kHeights>
HWY_INLINE void multiply_panel(const Product& product, std::integer_sequence<int, kHeights...> /*less_one*/) {
  static constexpr std::array kByHeight{multiply_tiles<Dot, kHeights + 1, kVectors>...};
  const auto rows = uint32_t(product.extent.rows);
  const uint32_t tiles = ceil_div(rows, sizeof...(kHeights));
  const uint32_t height = rows / tiles;
  const uint32_t tall_rows = rows % tiles * (height + 1);
  constexpr uint32_t kCacheLine = 64;
  Lookahead ahead{reinterpret_cast<uintptr_t>(product.b), 0};
  if (product.next_b != nullptr) {
    ahead = {reinterpret_cast<uintptr_t>(product.next_b),
             std::min(kCacheLine, ceil_div<uint32_t>(kVectors * sizeof(Vector), tiles * product.next_divisor))};
  }
  if (tall_rows > 0) kByHeight[height](product, 0, tall_rows, ahead);
  kByHeight[height - 1](product, tall_rows, rows, ahead);
}

template <class Dot, int kVectors = kPanelVectors>
void multiply(const Product& product) {
  if constexpr (kVectors > 1) {
    if (product.extent.columns <= int64_t{kVectors - 1} * kLanes) return multiply<Dot, kVectors - 1>(product);
  }
  multiply_panel<Dot, kVectors>(product, std::make_integer_sequence<int, tallest_tile<Dot>(kVectors)>());
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
