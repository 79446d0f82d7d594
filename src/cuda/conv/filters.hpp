// Weights in the order that a kernel reads them, with the scale folded in unless they stay integers.
#pragma once

#include "cuda/conv/shape.hpp"

namespace convlite::cuda {

inline constexpr int kStemChannels = 4;
/// The channels of each tap in the stem kernel's sum. Narrow types pad them, so that a word never spans two pixels.
inline int stem_channels(const ConvShape& shape) { return shape.dtype == DType::F32 ? shape.channels : kStemChannels; }
inline int stem_steps(const ConvShape& shape) {
  return ceil_div(shape.taps() * stem_channels(shape) * shape.element_bytes(), kStepBytes);
}

/// The filter whose sums a matrix instruction puts in this column.
constexpr int filter_in_column(int column) {
  return (column & ~31) + (column & 6) * 4 + (column & 24) / 4 + (column & 1);
}

/// In all but the last order the filters of each band are shuffled, so that the sums which one thread holds are those
/// of eight adjacent channels.
enum class FilterOrder : int32_t {
  /// [depth][plane][filter][128 swizzled bytes], where depth runs over [chunk][tap] and then the projection's chunks,
  /// and each group's filters are padded to whole bands.
  Rows,
  /// As `Rows`, for pixels that reach wgmma's registers as whole vectors: each half of a row has its four by four words
  /// transposed. Float32's planes are the number and its `trailing_part`.
  Fragments,
  /// [band][step][half band][lane][16 bytes]: `mma` operands over taps of `stem_channels`.
  Stem,
  /// [tap][channel], in float32.
  Depthwise,
};

/// Packs constants once. Weights that are inputs are packed into the launch's scratch memory on every run.
class Filters {
 public:
  Filters(const Problem& problem, FilterOrder order, Workshop& workshop);

  struct Addresses {
    const char* weights;
    const float* bias;  ///< Right after the weights: one for each padded filter, then a tile's worth of zeros.
  };
  Addresses provide(const Call& call) const;

  bool are_constant() const { return bool(packed_); }
  size_t scratch_bytes() const { return packed_ ? 0 : bytes_; }
  /// The padded filters of all groups.
  int rows() const { return rows_; }

 private:
  /// `inputs` are indexed as the problem's are.
  void pack(void* const* inputs, void* target, Stream& stream) const;

  ConvShape shape_;
  FilterOrder order_;
  int rows_;
  int64_t weight_bytes_;
  int64_t bytes_;
  std::vector<Operand> operands_;
  Tensor packed_;
};

}  // namespace convlite::cuda
