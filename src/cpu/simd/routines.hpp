// The vectorised inner loops, as a table with one instance for each instruction set. They work on blocks of float32
// that are in cache or about to be; the kernels, which are compiled once, cut problems into such blocks.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "cpu/simd/vision_routines.hpp"
#include "ops/elementwise.hpp"
#include "ops/quantisation.hpp"

namespace convlite::cpu {

/// Rows of adjacent elements, `pitch` elements apart.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t pitch = 0;

  /// The rows from one element on. Absent rows stay absent.
  Rows from(int64_t row, int64_t column = 0) const {
    return {data != nullptr ? data + row * pitch + column : nullptr, pitch};
  }
  operator Rows<const T>() const { return {data, pitch}; }  // NOLINT(google-explicit-constructor)
};
using Source = Rows<const float>;
using Sink = Rows<float>;
using ByteSource = Rows<const uint8_t>;
using ByteSink = Rows<uint8_t>;

struct Extent {
  int64_t rows = 0;
  int64_t columns = 0;
};

/// The activation that is cheap enough to apply to sums while they are still in registers. NaN passes through.
struct Clamp {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

/// In a product of integers, these rows stand in the place of the bias: the int32 that a sum starts from, and the
/// floats that make y = sum·scale + bias of it.
enum IntegerHeader : int { kStartRow, kScaleRow, kBiasRow, kHeaderRows };

/// The rest of the way from y, which counts a grid's steps, to a byte:
///
///     y = max(y, slope·y)
///     y = gain·round(clamp(y)) + shift      if it `rescales`, which it does only before a residual
///     y = y + residual_gain·residual        with a residual
///     byte = round(y) + zero_point, kept between `lowest` and `highest`
///
/// The last y must lie in the range of int32.
struct Requantisation {
  float slope = 1;
  bool rescales = false;
  bool rounds = false;
  Clamp clamp = {};
  float gain = 1;
  float shift = 0;
  float residual_gain = 0;
  int16_t zero_point = 0;
  uint8_t lowest = 0;
  uint8_t highest = 255;
};

/// Where a product of integers writes bytes. Without `steps`, it writes y as any other product does.
struct ByteResults {
  const Requantisation* steps = nullptr;
  ByteSource residual = {};  ///< Optional.
  ByteSink out = {};
};

/// Adjacent elements of a row of A, as offsets from the row's address.
struct Run {
  int64_t begin;
  int64_t end;
};

inline int64_t length_of(std::span<const Run> runs) {
  int64_t length = 0;
  for (const Run& run : runs) length += run.end - run.begin;
  return length;
}

/// out = clamp(bias + A·B + addend) for one panel of B, which is [depth, columns rounded up to whole vectors].
/// A row of A is the concatenation of `runs`, so it may be a convolution's window.
struct Product {
  Source a;
  const int64_t* row_offsets = nullptr;  ///< From `a.data`, in place of its pitch.
  std::span<const Run> runs = {};
  const float* b = nullptr;
  const float* bias = nullptr;  ///< Optional, in whole vectors.
  Source addend = {};           ///< Optional, and may be `out`.
  Sink out = {};
  Extent extent = {};
  Clamp clamp = {};
  /// Optional: fetched into cache meanwhile. Its size is that of `b`, over `next_divisor`.
  const float* next_b = nullptr;
  uint32_t next_divisor = 1;
  ByteResults bytes = {};
  /// Optional. A routine that rounds a few elements' products together takes a divisor of this at a time, so that its
  /// result does not depend on how the elements lie in runs.
  int64_t grain = 0;
};

/// The outputs of a depthwise convolution that are summed together.
inline constexpr int kStrip = 8;

/// Within groups, a depthwise sum takes as many rounds as a group has channels, and moves down one lane before each.
/// This is the filter whose sum is in `lane` during `round`.
constexpr int64_t rotated_filter(int64_t lane, int64_t round, int64_t group) {
  return lane / group * group + (lane + round + 1) % group;
}

/// Evenly spaced outputs along one row of a depthwise convolution. Output i reads input columns from
/// `first_column + i·stride` on, `dilation` apart; those outside `width` are zero.
struct DepthwiseRow {
  Source in;  ///< Column 0 of the first kernel row that lies inside the input.
  int64_t row_pitch;
  int64_t kernel_rows;
  int64_t kernel_columns;
  int64_t first_column;
  int64_t stride;
  int64_t dilation;
  int64_t width;
  const float* filters;  ///< For each vector of channels: the bias, then `taps` weights.
  int64_t taps;
  int64_t first_tap;
  Sink out;
  Extent extent;  ///< Outputs by channels.
  Clamp clamp = {};
  ByteResults bytes = {};  ///< With no residual.
  // The rest is for floats only.
  /// Channels in a group, which divides a vector. Each has its own `taps` weights, as `rotated_filter` orders them.
  int group = 1;
  /// Optional: from `out` to the next row, whose windows lie one `row_pitch` lower.
  int64_t second_row = 0;
};

/// Where a Winograd tile's outputs go: out = clamp(tile + bias + addend).
struct WinogradTile {
  const float* bias;
  Sink out;
  int64_t out_row_pitch;
  Source addend;  ///< Optional.
  int64_t addend_row_pitch;
  Extent pixels;  ///< The part of the tile that lies inside the output.
  int64_t channels;
  Clamp clamp;
};

/// The transforms of Winograd's F(tile × tile, size × size). Its side² points are rows, in whole vectors.
struct Winograd {
  int tile;
  int size;
  int side;    ///< Of the patch that a tile reads.
  int stride;  ///< Of the convolution.
  /// From one address for each tap, at which there are `count` weights.
  void (*filters)(const float* const* taps, int64_t count, Sink points);
  /// From one address for each pixel of the patch.
  void (*input)(const float* const* pixels, int64_t channels, Sink points);
  /// False if an infinity or NaN has been through the points, where it spoils outputs that do not depend on it.
  bool (*output)(Source points, const WinogradTile& tile);

  static constexpr int kMostPoints = 36;
};

enum class Fold : uint8_t { Sum, Max, Min, Product };

/// An input row of `Routines::blend`, as an offset in elements. Only sums use the weight.
struct Tap {
  int64_t offset;
  float weight;
};

/// Output row i folds the taps from `taps[starts[i]]` up to `taps[starts[i + 1]]`.
struct TapTable {
  const Tap* taps;
  const int64_t* starts;
};

using Multiply = void (*)(const Product& product);
using CopyRows = void (*)(Source in, int64_t step, Sink out, Extent extent);

/// Products of bfloat16 numbers, of which each element holds two that are neighbours along the depth.
/// Extents count pairs.
struct PairRoutines {
  Multiply multiply = nullptr;
  CopyRows pair_columns = nullptr;  ///< Takes only a step of one.
  void (*pair_rows)(Source in, Sink out, Extent extent) = nullptr;
};

using LookupBytes = void (*)(const uint8_t* table, ByteSource in, ByteSink out, Extent extent);

/// For U8 activations and I8 weights. In products, each element holds four that are neighbours along the depth.
/// No output may be an input.
struct ByteRoutines {
  int input_shift;  ///< What the products take off each activation.
  Multiply multiply;
  /// If it is present, `multiply` takes elements of two 16-bit numbers, which this makes of quads. Its extent counts
  /// the former, and it takes only a step of one.
  CopyRows widen;
  /// The input holds its padding, and may be read to the end of a whole strip and a whole vector.
  void (*depthwise)(const DepthwiseRow& row);
  /// Makes each element of the bytes at one position in four planes, whose rows are `pitch` apart.
  void (*interleave)(const std::array<const uint8_t*, 4>& planes, int64_t pitch, Sink out, Extent extent);
  /// As `Routines::blend` with `Fold::Max`.
  void (*largest)(const uint8_t* in, TapTable table, ByteSink out, Extent extent);
  LookupBytes lookup;
  /// From rows in which the bytes are `step` apart.
  void (*copy)(ByteSource in, int64_t step, ByteSink out, Extent extent);
  /// Unless it `divides`, it multiplies by the scale's reciprocal.
  void (*quantise)(Source in, const ops::Quantisation& grid, bool divides, ByteSink out, Extent extent);
  void (*dequantise)(ByteSource in, const ops::Quantisation& grid, Sink out, Extent extent);
};

struct Routines {
  int lanes;          ///< Floats in a vector.
  int panel_vectors;  ///< In the widest panel that `multiply` takes.

  Multiply multiply;
  PairRoutines pairs = {};  ///< Absent without the instructions.
  ByteRoutines bytes = {};
  /// With matrix units: roughly how many times as fast the products of pairs and of quads are as in vectors. They then
  /// need a bias, and rows at rising addresses.
  int matrix_speed = 1;
  void (*depthwise)(const DepthwiseRow& row);
  bool pairs_rows;  ///< Whether that takes a `second_row`, for a whole 3×3 window with a stride of one.
  std::array<Winograd, 4> winograd;
  /// For filters' gradients, where a tile of the result's gradient takes the filter's part.
  std::array<Winograd, 3> winograd_gradient;

  /// The output may be the input.
  void (*unary)(const ops::Function& function, Source in, Sink out, Extent extent);
  /// For the arithmetic kinds, and the comparisons and logic, where true is one. The output may be either input.
  void (*binary)(ops::Binary::Kind kind, Source a, Source b, Sink out, Extent extent);
  /// Between any 32-bit elements.
  void (*select)(Source condition, Source yes, Source no, Sink out, Extent extent);

  /// Moves any 32-bit elements from rows in which they are `step` apart. Transposes are fast.
  CopyRows copy;
  /// Copies to memory without fetching it or keeping it in cache. As many floats from `ahead` on are fetched meanwhile.
  void (*stream)(Source in, Sink out, Extent extent, const float* ahead);
  /// As `copy` for an input whose pitch is one. It may write as `stream` does.
  void (*transpose)(const float* in, int64_t step, Sink out, Extent extent, bool streams);
  /// Between four rows of `count` bytes, and words that have a byte of each.
  void (*zip_bytes)(Rows<const uint8_t> in, uint8_t* words, int64_t count);
  void (*unzip_bytes)(const uint8_t* words, Rows<uint8_t> out, int64_t count);
  /// Conversions from and to float16 or bfloat16. The second may write as `stream` does.
  void (*widen)(DType dtype, Rows<const uint16_t> in, Sink out, Extent extent);
  void (*narrow)(DType dtype, Source in, Rows<uint16_t> out, Extent extent, bool streams);
  void (*from_bools)(Rows<const uint8_t> in, Sink out, Extent extent);
  void (*to_bools)(Source in, Rows<uint8_t> out, Extent extent);

  /// Each output row is a weighted sum, or the maximum, of some input rows.
  void (*blend)(Fold fold, const float* in, TapTable table, Sink out, Extent extent);
  /// Likewise, of every pair of one of `outer` and one of the table's taps. It may write as `stream` does, and
  /// fetches `ahead` meanwhile.
  void (*blend_grid)(Fold fold, const float* in, std::span<const Tap> outer, TapTable table, Sink out, Extent extent,
                     bool streams, std::span<const float> ahead);
  /// Folds the rows into one, or each row into one element, and multiplies by `factor`.
  void (*fold_rows)(Fold fold, Source in, Extent extent, float factor, float* out);
  void (*fold_columns)(Fold fold, Source in, Extent extent, float factor, Sink out);
  /// For each column, the row that `ops::TopK` would put first.
  void (*best_rows)(Source in, Extent extent, bool largest, float* positions);
  /// Of `factor` times each row. The output may be the input.
  void (*softmax)(Source in, float factor, bool logarithm, Sink out, Extent extent);
  /// As `ops::LayerNorm`.
  void (*normalise)(Source in, float epsilon, bool centred, const float* scale, const float* bias, Sink out,
                    Extent extent);

  VisionRoutines vision;
};

/// The most floats in a panel's row, on any instruction set.
inline constexpr int kWidestPanel = 64;

}  // namespace convlite::cpu
