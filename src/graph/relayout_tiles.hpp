// How both devices run `ops::Relayout`: in square tiles of channels by pixels, whose side is one 32-bit word.
// What is constexpr here is also device code.
#pragma once

#include "graph/kernel.hpp"
#include "ops/relayout.hpp"

namespace convlite {

class RelayoutTiles {
 public:
  /// For row-major operands.
  explicit RelayoutTiles(const Problem& problem);

  struct Index {
    int64_t image;
    int64_t group;
    int64_t block;
    int64_t row;
    int64_t column;  ///< In tiles, as `word` is.
    int64_t word;    ///< Of the block.
  };
  /// The number of tiles along each axis.
  Index counts{};
  int bits = 0;

  template <int kBits>
  constexpr void move(const Index& at, const uint8_t* source, uint8_t* target) const {
    constexpr int kSide = 32 / kBits;
    const auto within_tile = [](int64_t count, int64_t first) {
      return int(count - first < kSide ? count - first : kSide);
    };
    const int64_t channel = at.block * block_ + at.word * kSide;
    const int channels = within_tile(group_channels_, channel);
    const int pixels = within_tile(width_, at.column * kSide);
    const int64_t group = at.image * counts.group + at.group;
    const Lines planes{((group * group_channels_ + channel) * counts.row + at.row) * row_bytes_ + at.column * 4,
                       counts.row * row_bytes_, channels, pixels, pixels};
    const Lines blocks{
        (((group * group_blocks_ + at.block) * counts.row + at.row) * width_ + at.column * kSide) * pixel_bytes_ +
            at.word * 4,
        pixel_bytes_, pixels, channels, within_tile(block_, at.word * kSide)};
    const Lines from = to_blocks_ ? planes : blocks;
    const Lines to = to_blocks_ ? blocks : planes;

    const bool exists = at.image < source_images_ && channels > 0;
    uint32_t words[kSide] = {};
    unrolled<kSide>([&](int i) {
      if (exists && i < from.count)
        words[i] = load(source + from.offset + i * from.step, (from.elements * kBits + 7) / 8);
    });
    if (converts_) unrolled<kSide>([&](int i) { words[i] = convert<kBits>(words[i]); });
    transpose<kBits>(words);
    if (!exists || to.elements < kSide) {
      const uint32_t kept = exists ? (uint32_t{1} << to.elements * kBits % 32) - 1 : 0;
      unrolled<kSide>([&](int i) { words[i] = (words[i] & kept) | (padding_ & ~kept); });
    }
    if constexpr (kBits == 8) {
      if (to.step == 4 && to.count == kSide && to.room > 3 &&
          reinterpret_cast<uintptr_t>(target + to.offset) % sizeof(Quad) == 0) {
        *reinterpret_cast<Quad*>(target + to.offset) = {{words[0], words[1], words[2], words[3]}};
        return;
      }
    }
    unrolled<kSide>([&](int i) {
      if (i < to.count) store(target + to.offset + i * to.step, (to.room * kBits + 7) / 8, words[i]);
    });
  }

 private:
  using Word [[gnu::may_alias]] = uint32_t;
  struct alignas(16) [[gnu::may_alias]] Quad {
    uint32_t words[4];
  };

  /// A tile on one side: `count` words that lie `step` bytes apart. Each has `elements`, and room for `room`.
  struct Lines {
    int64_t offset;
    int64_t step;
    int count;
    int elements;
    int room;
  };

  /// A loop whose indices are constants to both compilers, so that a tile stays in registers.
  template <int kCount, class Body>
  static constexpr void unrolled(const Body& body) {
    if constexpr (kCount > 0) {
      unrolled<kCount - 1>(body);
      body(kCount - 1);
    }
  }

  template <class Byte>
  static constexpr bool is_word(Byte* address, int bytes) {
    return bytes == 4 && reinterpret_cast<uintptr_t>(address) % 4 == 0;
  }

  template <class Byte>
  static constexpr uint32_t load(const Byte* from, int bytes) {
    if (is_word(from, bytes)) return *reinterpret_cast<const Word*>(from);
    uint32_t word = 0;
    for (int i = 0; i < 4; ++i) word |= i < bytes ? uint32_t{from[i]} << 8 * i : 0;
    return word;
  }

  template <class Byte>
  static constexpr void store(Byte* to, int bytes, uint32_t word) {
    if (is_word(to, bytes)) {
      *reinterpret_cast<Word*>(to) = word;
      return;
    }
    for (int i = 0; i < 4; ++i) {
      if (i < bytes) to[i] = uint8_t(word >> 8 * i);
    }
  }

  /// Swaps the off-diagonal halves, then the quarters within those, and so on.
  template <int kBits, int kHalf = 16 / kBits>
  static constexpr void transpose(uint32_t (&words)[32 / kBits]) {
    if constexpr (kHalf > 0) {
      constexpr int kShift = kHalf * kBits;
      constexpr uint32_t kLow = ~uint32_t{0} / ((uint32_t{1} << kShift) + 1);
      unrolled<16 / kBits>([&](int pair) {
        const int i = 2 * pair - pair % kHalf;
        const uint32_t difference = ((words[i] >> kShift) ^ words[i + kHalf]) & kLow;
        words[i] ^= difference << kShift;
        words[i + kHalf] ^= difference;
      });
      transpose<kBits, kHalf / 2>(words);
    }
  }

  template <int kBits>
  constexpr uint32_t convert(uint32_t word) const {
    constexpr uint32_t kMask = ~uint32_t{0} >> (32 - kBits);
    uint32_t result = 0;
    for (int shift = 0; shift < 32; shift += kBits) {
      auto value = int32_t((((word >> shift) & kMask) ^ source_sign_) - source_bias_);
      if (rescales_) {
        const float exact = float(value) * source_scale_ * inverse_scale_;
        const float t = exact < float(lowest_) ? float(lowest_) : exact > float(highest_) ? float(highest_) : exact;
        value = int32_t(t);
        value += int(t - float(value) >= 0.5F) - int(t - float(value) <= -0.5F);
      } else {
        value = value < lowest_ ? lowest_ : value > highest_ ? highest_ : value;
      }
      result |= (uint32_t(value + target_zero_) & kMask) << shift;
    }
    return result;
  }

  bool to_blocks_;
  bool rescales_;
  bool converts_;
  int64_t source_images_;
  int64_t group_channels_;
  int64_t group_blocks_;
  int64_t block_;
  int64_t width_;
  int64_t row_bytes_;
  int64_t pixel_bytes_;
  uint32_t padding_;
  uint32_t source_sign_;  // Flipping it makes a signed element an unsigned one with a bias.
  uint32_t source_bias_;
  float source_scale_;
  float inverse_scale_;
  int32_t lowest_;  // Of the result, less its zero point.
  int32_t highest_;
  int32_t target_zero_;
};

}  // namespace convlite
