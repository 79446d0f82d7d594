// Moves quantised pictures between planes and blocks of channels, and between scales.
#pragma once

#include "ops/op.hpp"

namespace convlite::ops {

/// Integers q that stand for scale · (q − zero_point).
struct Quantisation {
  DType dtype = DType::I8;  ///< A signed or unsigned type of 4 or 8 bits, or int32.
  float scale = 1;
  int32_t zero_point = 0;

  auto attributes() const { return std::tie(dtype, scale, zero_point); }
  int64_t lowest() const { return is_signed_integer(dtype) ? -(int64_t{1} << (bit_width(dtype) - 1)) : 0; }
  int64_t highest() const { return lowest() + (int64_t{1} << bit_width(dtype)) - 1; }
  /// The type of a tensor that holds them. Four-bit elements lie in pairs in bytes, and each row starts on a byte.
  DType storage() const { return bit_width(dtype) == 4 ? DType::U8 : dtype; }
};

/// One side is planes of [N, C, H, W]. The other is [N, G·B, H, W, block], in which each of G groups of channels is
/// padded to B whole blocks, or with a block of zero [N, H, W, C]. Padding holds the zero point.
///
/// Equal scales only move the zero point. Otherwise t = ((q − zero) · scale) · (1 / new scale), each step rounded to
/// float32, is rounded with ties away from zero before the new zero point is added. Both saturate.
struct Relayout {
  static constexpr std::string_view kName = "Relayout";
  /// The largest float32 in the range of int32, at which rescaling saturates.
  static constexpr int64_t kHighestRescaled = 2147483520;
  Shape shape;  ///< Of the source, as [N, C, H, W].
  bool to_blocks = true;
  int64_t block = 0;
  int64_t groups = 1;
  int64_t images = 0;  ///< Of the result. Those past the source's are padding.
  Quantisation from;
  Quantisation to;

  auto attributes() const { return std::tie(shape, to_blocks, block, groups, images, from, to); }
  /// The tensor on either side. The source may have more blocks than its channels need.
  Shape stored_shape(bool blocked, int64_t image_count) const;
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
