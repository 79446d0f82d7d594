// The part of the routines' table that serves the vision tasks.
#pragma once

#include <array>
#include <cstdint>

namespace convlite::cpu {

struct ByteRow {
  const uint8_t* data;
  float weight;
  const uint8_t* next;  ///< As much of this row is fetched into cache meanwhile.
};

/// Resizes a row of interleaved pixels, orders their channels and normalises them. It reads and writes four floats at
/// each pixel, so both rows need that much room at their ends.
struct PixelRow {
  const float* in;
  int64_t pixel_step;
  const int32_t* starts;  ///< For each output pixel, the offset of its first tap.
  const float* weights;   ///< [width, taps]
  int64_t taps;
  int64_t width;
  std::array<int32_t, 4> channel_order;
  std::array<float, 4> scale;
  std::array<float, 4> shift;
  float* out;  ///< Three floats a pixel.
};

struct VisionRoutines {
  /// The weighted sum of two rows, which is added to `out` if it `accumulates`.
  void (*blend_bytes)(const ByteRow& a, const ByteRow& b, bool accumulates, int64_t count, float* out);
  void (*resize_row)(const PixelRow& row);
  /// Both of those at once, for two taps each way. It reads only the pixels that it needs from the rows of `count`
  /// bytes, and writes nothing past its last one. `row.in` is not used, and `row.weights` needs a vector's room at its
  /// end.
  void (*sample_row)(const ByteRow& a, const ByteRow& b, int64_t count, const PixelRow& row);
  /// The first index from `first` on whose element exceeds `bound`, or `count`.
  int64_t (*find_above)(const float* in, int64_t first, int64_t count, float bound);
};

}  // namespace convlite::cpu
