// A convolution's sizes, as the kernels and their cost models use them.
#pragma once

#include "graph/kernel.hpp"
#include "ops/conv.hpp"
#include "ops/integer.hpp"

namespace convlite::cuda {

/// The matrix kernels move operands in rows of this many bytes, and multiply a quarter of a row at a time.
inline constexpr int kRowBytes = 128;
inline constexpr int kStepBytes = 32;
inline constexpr int kRowSteps = kRowBytes / kStepBytes;
/// Output channels are handled in bands of this many, of which each thread holds eight adjacent ones.
inline constexpr int kBandChannels = 32;
inline constexpr int kWidestTile = 256;
/// The scales and biases of an integer layer's band.
inline constexpr int kBandCoefficientBytes = 2 * kBandChannels * sizeof(float);

/// The shared memory in which a warp finishes one band. Floats need it only for a residual.
constexpr int band_staging_bytes(int element_bytes) {
  return 16 * kBandChannels * element_bytes + (element_bytes == 1 ? kBandCoefficientBytes : 0);
}

struct ConvShape {
  /// None unless the operator is a `Conv` in the kernels' float types or an `IntegerConv`, plain or fused, with no
  /// empty operand and with sizes that fit 31 bits.
  static std::optional<ConvShape> of(const Problem& problem);

  ops::Conv conv;
  std::optional<ops::IntegerConv> integer = {};  ///< Then `conv` repeats its window, groups and functions.
  DType dtype = DType::F32;                      ///< In which it multiplies.
  int images = 0;
  int height = 0;
  int width = 0;
  int out_height = 0;
  int out_width = 0;
  int groups = 1;
  int channels = 0;  ///< Of one group, as are the filters.
  int filters = 0;
  int side_channels = 0;  ///< Zero without a projection.
  int side_stride = 1;
  int side_height = 0;
  int side_width = 0;
  bool has_residual = false;
  bool has_constant_weights = false;
  bool has_constant_coefficients = false;  ///< The weights, and the scale and bias if there are any.
  /// For an `IntegerConv`: unsigned inputs, constant coefficients, and a result of 8 or 32 bits.
  bool has_usual_integers = false;
  bool is_pooled = false;  ///< The output sizes are those before the pool.

  bool is_fused() const { return side_channels > 0 || is_pooled; }
  int taps() const { return int(conv.window.taps()); }
  int pixels() const { return images * out_height * out_width; }
  int element_bytes() const { return int(byte_size(dtype)); }
  int row_channels() const { return kRowBytes / element_bytes(); }
  /// The rows that one pixel's channels fill.
  int chunks() const { return ceil_div(channels, row_channels()); }
  int side_chunks() const { return ceil_div(side_channels, row_channels()); }
  /// The rows that one filter fills.
  int depth() const { return chunks() * taps() + side_chunks(); }
  /// The multiply steps of the last chunk of `count` channels.
  int last_steps(int count) const { return ceil_div(((count - 1) % row_channels() + 1) * element_bytes(), kStepBytes); }
  /// Float32 weights are split into a leading and a trailing TF32 part.
  int planes() const { return dtype == DType::F32 ? 2 : 1; }
  bool reaches_padding() const;
  int staging_bytes() const { return integer || has_residual ? band_staging_bytes(element_bytes()) : 0; }
  /// Whether the tensor cores can take the input as it is.
  bool multiplies(DType input) const { return dtype == input && (!integer || has_usual_integers); }
  /// Whether every group's channels start where the matrix kernels need them to.
  bool has_aligned_groups() const {
    return groups == 1 || (channels * element_bytes() % kVectorAlignment == 0 && filters % (integer ? 16 : 8) == 0);
  }
};

/// For the kernels that read whole vectors of channels and write any strides, best channels-last.
Format matrix_kernel_format(const Problem& problem, int index);

}  // namespace convlite::cuda
