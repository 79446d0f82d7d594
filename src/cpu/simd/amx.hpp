// The matrix product on AMX. Its tiles take packed panels as they are: 16 rows of one vector each, in pairs or quads.
// Sums pass through a buffer to the same finish as those of the vector loops.
#pragma once

#include <numeric>

#include "cpu/simd/multiply.hpp"

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

inline constexpr int kTileRows = 16;
inline constexpr int64_t kBlockRows = int64_t{2} * kTileRows;

// The eight tile registers: two by two of sums, then two of A and two of B.
enum TileRegister : int { kSumTiles = 0, kLeftTiles = 4, kRightTiles = 6, kTileCount = 8 };

/// Gives tiles `height` rows, and has them take `depth` elements of the sum at a time. That is slow, so a thread keeps
/// its shapes. It asks the processor for them, since other code may have used the tiles in between.
inline void shape_tiles(int height, int depth) {
  struct alignas(64) Shapes {
    uint8_t palette = 1;
    uint8_t reserved[15] = {};
    uint16_t row_bytes[16] = {};
    uint8_t rows[16] = {};
  };
  Shapes wanted;
  for (int tile = 0; tile < kTileCount; ++tile) {
    const bool is_left = tile >= kLeftTiles && tile < kRightTiles;
    wanted.row_bytes[tile] = (is_left ? depth : kLanes) * sizeof(float);
    wanted.rows[tile] = tile >= kRightTiles ? depth : height;
  }
  Shapes current;
  asm volatile("sttilecfg %0" : "=m"(current));
  if (std::memcmp(&current, &wanted, sizeof wanted) != 0) asm volatile("ldtilecfg %0" : : "m"(wanted));
}

template <int kTile>
HWY_INLINE void load_tile(const float* from, int64_t pitch) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(pitch), "n"(kTile) : "memory");
}

/// For what is read once, and should not push the rest out of the first-level cache.
template <int kTile>
HWY_INLINE void stream_tile(const float* from, int64_t pitch) {
  asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(pitch), "n"(kTile) : "memory");
}

template <int kTile>
HWY_INLINE void store_tile(float* to, int64_t pitch) {  // NOLINT(readability-non-const-parameter)
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(pitch), "n"(kTile) : "memory");
}

template <bool kIntegers, int kLeft, int kRight>
HWY_INLINE void add_tile_product() {
  constexpr int kSum = kSumTiles + 2 * kLeft + kRight;
  if constexpr (kIntegers) {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0"
                 :
                 : "n"(kSum), "n"(kLeftTiles + kLeft), "n"(kRightTiles + kRight));
  } else {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
                 :
                 : "n"(kSum), "n"(kLeftTiles + kLeft), "n"(kRightTiles + kRight));
  }
}

/// A tile's rows are evenly spaced, but windows are so only along a picture's row. So a tile runs on over the padding
/// between two rows, and the sums of the places that are no row of A are dropped. Offsets must rise.
class RowCover {
 public:
  explicit RowCover(const Product& product) : product_(product), step_(product.a.pitch) {
    const int64_t rows = product.extent.rows;
    height_ = int(std::min<int64_t>(rows, kTileRows));
    if (product.row_offsets == nullptr || rows == 1) return;
    step_ = std::min(offset(1) - offset(0), offset(rows - 1) - offset(rows - 2));
    height_ = int(std::min<int64_t>((offset(rows - 1) - offset(0)) / step_, kTileRows));
  }

  int height() const { return height_; }
  int64_t step() const { return step_; }

  /// The address of a tile that covers `row` and reads nothing outside the rows. It moves `row` past those covered,
  /// and appends `first_place` plus the place of each to `places`.
  HWY_INLINE const float* next(int64_t& row, int first_place, uint8_t*& places) const {
    const int64_t rows = product_.extent.rows;
    int64_t start = offset(row);
    if (const int64_t over = start + (height_ - 1) * step_ - offset(rows - 1); over > 0) start -= round_up(over, step_);
    for (int place = 0; place < height_ && row < rows; ++place) {
      if (offset(row) != start + place * step_) continue;
      *places++ = first_place + place;
      ++row;
    }
    return product_.a.data + start;
  }

 private:
  int64_t offset(int64_t row) const {
    return product_.row_offsets != nullptr ? product_.row_offsets[row] : row * product_.a.pitch;
  }

  const Product& product_;
  int64_t step_;
  int height_;
};

template <bool kIntegers, int kVectors>
class TileProduct {
 public:
  TileProduct(const Product& product, int depth) : product_(product), depth_(depth), cover_(product) {
    shape_tiles(cover_.height(), depth);
    const int64_t total = length_of(product.runs);
    streams_ = total * kWidth > kMostKeptFloats;
    if (product.next_b == nullptr) return;
    ahead_ = product.next_b;
    ahead_end_ = ahead_ + total * kWidth;
    const int64_t passes = ceil_div(product.extent.rows, kBlockRows) * ceil_div(kVectors, 2);
    lines_ahead_ = int(ceil_div<int64_t>(int64_t{depth} * kVectors, passes));
  }

  void run() {
    for (int64_t row = 0; row < product_.extent.rows;) {
      const int64_t first = row;
      std::array<uint8_t, kBlockRows> places;  // NOLINT(cppcoreguidelines-pro-type-member-init)
      uint8_t* end = places.data();
      const float* upper = cover_.next(row, 0, end);
      row < product_.extent.rows ? sum_rows<2>(upper, cover_.next(row, kTileRows, end)) : sum_rows<1>(upper, nullptr);
      constexpr int kGroup = 4;
      int64_t done = first;
      for (; done + kGroup <= row; done += kGroup) finish<kGroup>(done, &places[done - first]);
      for (; done < row; ++done) finish<1>(done, &places[done - first]);
    }
  }

 private:
  static constexpr int kWidth = kVectors * kLanes;
  static constexpr int64_t kMostKeptFloats = 5120;  // Of a panel in the first-level cache.

  template <int kLefts, int kFirst = 0>
  HWY_INLINE void sum_rows(const float* upper, const float* lower) {
    constexpr int kRights = std::min(2, kVectors - kFirst);
    sum_block<kLefts, kRights>(upper, lower, kFirst * kLanes);
    if constexpr (kFirst + kRights < kVectors) sum_rows<kLefts, kFirst + kRights>(upper, lower);
  }

  /// Calls `body(left, right)` with the numbers, as types, of each tile of sums.
  template <int kLefts, int kRights, class Body>
  static HWY_INLINE void for_each_tile(const Body& body) {
    const std::integral_constant<int, 0> first;
    const std::integral_constant<int, 1> second;
    body(first, first);
    if constexpr (kRights > 1) body(first, second);
    if constexpr (kLefts > 1) body(second, first);
    if constexpr (kLefts > 1 && kRights > 1) body(second, second);
  }

  template <int kLefts, int kRights>
  HWY_INLINE void sum_block(const float* upper, const float* lower, int column) {
    for_each_tile<kLefts, kRights>([&](auto left, auto right) CONVLITE_LAMBDA {
      load_tile<kSumTiles + 2 * left + right>(product_.bias + column + right * kLanes, 0);
    });
    const float* b = product_.b + column;
    const int64_t step = cover_.step();
    const int64_t depth = depth_;
    const bool streams = streams_;
    const float* ahead = ahead_;
    for (const Run& run : product_.runs) {
      for (int64_t k = run.begin; k < run.end; k += depth, b += depth * kWidth) {
        for_each_tile<kLefts, kRights>([&](auto left, auto right) CONVLITE_LAMBDA {
          if constexpr (right == 0) load_tile<kLeftTiles + left>((left == 0 ? upper : lower) + k, step);
          if constexpr (left == 0) {
            streams ? stream_tile<kRightTiles + right>(b + right * kLanes, kWidth)
                    : load_tile<kRightTiles + right>(b + right * kLanes, kWidth);
          }
          add_tile_product<kIntegers, left, right>();
        });
        for (const float* end = std::min(ahead + lines_ahead_ * kLanes, ahead_end_); ahead < end; ahead += kLanes)
          __builtin_prefetch(ahead, 0, 2);
      }
    }
    ahead_ = ahead;
    for_each_tile<kLefts, kRights>([&](auto left, auto right) CONVLITE_LAMBDA {
      store_tile<kSumTiles + 2 * left + right>(sums_[left * kTileRows] + column + right * kLanes, kWidth);
    });
  }

  template <int kRows>
  HWY_INLINE void finish(int64_t first, const uint8_t* places) const {
    const Part last(product_.extent.columns - int64_t{kVectors - 1} * kLanes);
    make_tile<kIntegers, kRows, kVectors>(product_, first, last, [&](Vector(&sums)[kRows][kVectors]) CONVLITE_LAMBDA {
      CONVLITE_UNROLL for (int r = 0; r < kRows; ++r) {
        CONVLITE_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = load(sums_[places[r]] + v * kLanes);
      }
    });
  }

  alignas(64) float sums_[kBlockRows][kWidth];
  const Product& product_;
  int depth_;
  RowCover cover_;
  bool streams_ = false;
  const float* ahead_ = nullptr;  // What is left to fetch of the next panel.
  const float* ahead_end_ = nullptr;
  int lines_ahead_ = 0;  // For each step along the sum.
};

template <bool kIntegers, int kVectors = kPanelVectors>
void multiply_in_tiles(const Product& product, int depth) {
  if constexpr (kVectors > 1) {
    if (product.extent.columns <= int64_t{kVectors - 1} * kLanes)
      return multiply_in_tiles<kIntegers, kVectors - 1>(product, depth);
  }
  TileProduct<kIntegers, kVectors>(product, depth).run();
}

/// The most elements of the sum that a tile can take at a time, so that no run leaves a part of one.
inline int tile_depth(const Product& product) {
  int64_t common = product.grain;
  for (const Run& run : product.runs) common = std::gcd(common, run.end - run.begin);
  int depth = kTileRows;
  while (common % depth != 0) --depth;
  return depth;
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
