// Operators that take coordinates as data. Coordinates and scores are always float32, whatever the image's type.
#pragma once

#include "ops/op.hpp"

namespace convlite::ops {

/// Samples an image [N, C, H, W] at a grid [N, Ho, Wo, 2] of (x, y), where −1 and 1 are the image's sides.
/// A point that is not finite gives zero.
struct GridSample {
  static constexpr std::string_view kName = "GridSample";
  enum Input : int { kImage, kGrid };
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1 << kGrid};
  enum class Mode : int32_t {
    Nearest,  ///< ties to even
    Linear,
    Cubic,  ///< with a = −0.75
  };
  /// What a tap outside the image reads.
  enum class Padding : int32_t { Zeros, Border, Reflection };
  Mode mode = Mode::Linear;
  Padding padding = Padding::Zeros;
  bool align_corners = false;  ///< The sides are the outer pixels' centres, not their edges.

  auto attributes() const { return std::tie(mode, padding, align_corners); }
  static Types infer(InputTypes in);
  void reference(const Tensors& in, const Tensors& out) const;
};

/// Pools boxes [R, 4] of (x1, y1, x2, y2) from the pictures that int64 [R] names, to [R, C, height, width].
/// A box whose picture does not exist, or that is not finite, gives zeros.
struct RoiAlign {
  static constexpr std::string_view kName = "RoiAlign";
  enum Input : int { kImage, kBoxes, kPictures };
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1 << kBoxes};
  /// Along one axis of a bin, which bounds the work that a wild box can cause.
  static constexpr int64_t kMostSamples = 256;
  int64_t height = 1;
  int64_t width = 1;
  int64_t samples = 0;  ///< Along each axis of a bin; zero for the bin's size, rounded up.
  float scale = 1;
  bool half_pixel = true;  ///< Boxes move by −0.5 after scaling. If not, they are at least one pixel each way.
  bool maximum = false;    ///< As ONNX has it: the largest of all the weighted corners, not the samples' mean.

  auto attributes() const { return std::tie(height, width, samples, scale, half_pixel, maximum); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// Greedy suppression of boxes [B, N, 4], each two opposite corners, for each class of scores [B, C, N].
/// The result is int64 [B, C, most]: the kept boxes by falling score, the earlier first among equals, then −1.
struct NonMaxSuppression {
  static constexpr std::string_view kName = "NonMaxSuppression";
  enum Input : int { kBoxes, kScores };
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1 << kBoxes | 1 << kScores};
  int64_t most = 0;
  float iou_threshold = 0;    ///< A box goes if its overlap with a kept one, rounded to float32, is greater.
  float score_threshold = 0;  ///< Only greater scores take part.

  auto attributes() const { return std::tie(most, iou_threshold, score_threshold); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
