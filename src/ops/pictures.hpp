// From 8-bit pictures to a network's input, and from its class scores back to the pictures' pixels.
// The pictures' sizes are data, not shapes, so one plan serves pictures of every size.
#pragma once

#include <array>

#include "ops/op.hpp"

namespace convlite::ops {

/// A row of the int64 table that describes a batch of pictures.
struct PictureRow {
  int64_t address;  ///< Of the first pixel's first channel.
  int64_t height;
  int64_t width;
  int64_t row_stride;  ///< Strides count bytes, and may be negative. A grey picture's channel stride is zero.
  int64_t pixel_stride;
  int64_t channel_stride;
  int64_t top;  ///< The rectangle that the resized picture covers in the network's input. It may stick out.
  int64_t left;
  int64_t placed_height;
  int64_t placed_width;
};
inline constexpr int64_t kLargestPictureSide = 65535;
inline constexpr int64_t kPictureColumns = sizeof(PictureRow) / sizeof(int64_t);

/// A row of the float32 table that maps results back: the picture's rectangle, in fractions of the network's input.
struct Frame {
  float left;
  float top;
  float width;
  float height;
};

enum class Sampling : int32_t {
  Corners,      ///< Bilinear with aligned corners, as in Darknet.
  Linear,       ///< Bilinear between pixel centres, as in OpenCV.
  Antialiased,  ///< Bilinear, widened when it shrinks, as in Pillow.
  Bicubic,      ///< Cubic with a = −0.5, widened when it shrinks, as in Pillow.
};

/// The source pixels along one axis that make one resized pixel. Their weights are still to be divided by their sum.
struct Taps {
  constexpr Taps(Sampling sampling, int64_t position, int64_t source_size, int64_t placed_size)
      : cubic(sampling == Sampling::Bicubic) {
    const bool corners = sampling == Sampling::Corners;
    const double ratio = corners ? double(source_size - 1) / double(placed_size > 1 ? placed_size - 1 : 1)
                                 : double(source_size) / double(placed_size);
    const double centre = corners ? double(position) * ratio : (double(position) + 0.5) * ratio - 0.5;
    const double spread = sampling >= Sampling::Antialiased && ratio > 1 ? ratio : 1;
    const double radius = cubic ? 2 * spread : spread;
    first = std::max(0, int(centre - radius + 1));
    count = std::min(int(source_size), int(centre + radius) + 1) - first;
    start = float(first - centre);
    step = 1 / float(spread);
  }

  constexpr float weight(int tap) const {
    const float offset = (start + float(tap)) * step;
    const float x = offset < 0 ? -offset : offset;
    if (!cubic) return x < 1 ? 1 - x : 0;
    return x < 1 ? (1.5F * x - 2.5F) * x * x + 1 : x < 2 ? ((2.5F - 0.5F * x) * x - 4) * x + 2 : 0;
  }

  bool cubic;
  int first = 0;
  int count = 0;
  float start = 0;
  float step = 1;
};

/// Rec. 601's weights of red, green and blue.
inline constexpr float kLumaRed = 0.299F;
inline constexpr float kLumaGreen = 0.587F;
inline constexpr float kLumaBlue = 0.114F;

/// Resizes each picture into its rectangle, fills the rest, and normalises: float32 [N, channels, height, width].
/// Addresses count from `kOrigin`'s first byte if it is present, and are absolute otherwise. Whoever fills the table
/// vouches for the memory that it describes.
struct ReadPictures {
  static constexpr std::string_view kName = "ReadPictures";
  enum Input : int { kPictures, kOrigin };
  int64_t channels = 3;  ///< One gives the luma.
  int64_t height = 0;
  int64_t width = 0;
  Sampling sampling = Sampling::Linear;
  float fill = 0;  ///< On the scale of 0 to 255, as are the next two.
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> deviation = {1, 1, 1};

  auto attributes() const {
    return std::tie(channels, height, width, sampling, fill, mean[0], mean[1], mean[2], deviation[0], deviation[1],
                    deviation[2]);
  }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// Where the centre of a picture's pixel falls among the cells of a score map, along one axis.
struct MapPosition {
  constexpr MapPosition(int64_t pixel, int64_t pixels, float frame_start, float frame_size, int64_t cells) {
    const double share = frame_start + (double(pixel) + 0.5) / double(pixels) * frame_size;
    const double position = std::clamp(share * double(cells) - 0.5, 0.0, double(cells - 1));
    before = int(position);
    after = std::min(before + 1, int(cells) - 1);
    fraction = float(position - before);
  }
  constexpr int nearest() const { return fraction < 0.5F ? before : after; }

  int before = 0;
  int after = 0;
  float fraction = 0;
};

/// Gives each pixel of each picture the first class with the highest bilinearly interpolated score, from [N, C, H, W].
/// The result is uint8 [N, capacity]: each row starts with a picture's labels, row by row, and is unwritten after them.
struct LabelPixels {
  static constexpr std::string_view kName = "LabelPixels";
  enum Input : int { kScores, kPictures, kFrames };
  static constexpr PrecisionRule kPrecision{.untouched_inputs = 1 << kFrames};
  static constexpr int64_t kMostClasses = 256;
  int64_t capacity = 0;  ///< No picture may have more pixels.
  /// The one channel holds labels instead of scores, and the nearest is taken, saturated.
  bool holds_labels = false;

  auto attributes() const { return std::tie(capacity, holds_labels); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
