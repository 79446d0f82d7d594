// A convolution's sizes, as its kernels use them.
#pragma once

#include <bit>

#include "cpu/machine.hpp"
#include "ops/conv.hpp"
#include "ops/integer.hpp"

namespace convlite::cpu {

/// An [N, C, H, W] operand.
struct Image {
  Image() = default;
  explicit Image(const Layout& layout)
      : batch(layout.shape[0]),
        channels(layout.shape[1]),
        height(layout.shape[2]),
        width(layout.shape[3]),
        image_step(layout.strides[0]),
        channel_step(channels > 1 ? layout.strides[1] : 1),
        row_step(layout.strides[2]),
        pixel_step(layout.strides[3]) {}

  int64_t pixels() const { return batch * height * width; }
  int64_t offset(int64_t n, int64_t y, int64_t x) const { return n * image_step + y * row_step + x * pixel_step; }
  bool contains(int64_t y, int64_t x) const { return y >= 0 && y < height && x >= 0 && x < width; }

  int64_t batch = 0;
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t image_step = 0;
  int64_t channel_step = 0;
  int64_t row_step = 0;
  int64_t pixel_step = 0;
};

struct Pixel {
  int64_t n;
  int64_t y;
  int64_t x;

  /// The pixel with this index in a batch of `height` by `width`.
  static Pixel at(int64_t index, int64_t height, int64_t width) {
    return {index / width / height, index / width % height, index % width};
  }
};

inline bool is_integer_conv(const Problem& problem) { return problem.op.as<ops::IntegerConv>() != nullptr; }

/// The attributes that an `ops::Conv` has, or that an `ops::IntegerConv` shares with one.
inline std::optional<ops::Conv> conv_of(const Op& op) {
  if (const auto* conv = op.as<ops::Conv>()) return *conv;
  const auto* conv = op.as<ops::IntegerConv>();
  if (conv == nullptr) return std::nullopt;
  return ops::Conv{ops::Conv::Kind::Plain, conv->window, conv->groups, conv->epilogue};
}

/// An input element that stands for zero: a float, or four zero points.
inline float padding_of(const Op& op) {
  const auto* conv = op.as<ops::IntegerConv>();
  return conv != nullptr ? std::bit_cast<float>(uint32_t(conv->input_zero) * 0x01010101U) : 0;
}

/// The output and the residual are in `Format::ChannelsLast`.
struct Geometry {
  explicit Geometry(const Problem& problem)
      : conv(*conv_of(problem.op)),
        padding(padding_of(problem.op)),
        in(problem.input(ops::kInput)),
        out(problem.output()),
        out_pitch(problem.output().pixel_pitch()),
        residual_pitch(problem.input(ops::kResidual) ? problem.input(ops::kResidual).pixel_pitch() : 0) {}

  int64_t group_inputs() const { return in.channels / conv.groups; }
  int64_t group_outputs() const { return out.channels / conv.groups; }
  Pixel out_pixel(int64_t index) const { return Pixel::at(index, out.height, out.width); }
  Sink output(const Call& call) const { return {call.output<float>(), out_pitch}; }
  Source residual(const Call& call) const { return {call.input<float>(ops::kResidual), residual_pitch}; }

  ops::Conv conv;
  float padding;
  Image in;
  Image out;
  int64_t out_pitch;
  int64_t residual_pitch;
};

}  // namespace convlite::cpu
