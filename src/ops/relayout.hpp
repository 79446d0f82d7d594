// Moves quantised pictures between planes and blocks of channels, and between scales.
#pragma once

#include "ops/op.hpp"
#include "ops/quantisation.hpp"

namespace convlite::ops {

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
