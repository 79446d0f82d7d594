// Two-dimensional convolution and its relatives. Shapes are logical [N, C, H, W]; strides give the layout.
#pragma once

#include "ops/epilogue.hpp"
#include "ops/window.hpp"

namespace convlite::ops {

/// A deformable convolution's further inputs, for Gd offset groups and T taps: offsets [N, Gd·2·T, Ho, Wo] with y
/// before x, and an optional mask [N, Gd·T, Ho, Wo].
enum DeformInput : int { kOffset = kProductInputs, kMask };

/// Cross-correlation with zero padding. Weight, bias and scale may each have any float type.
struct Conv {
  static constexpr std::string_view kName = "Conv";
  static constexpr PrecisionRule kPrecision{true, 1 << kWeight | 1 << kBias | 1 << kScale};
  enum class Kind : int32_t {
    Plain,       ///< weight [O, I/G, Kh, Kw]
    Transposed,  ///< weight [I, O/G, Kh, Kw]; padding crops the result, so output padding lowers `pad_end`
    Deformable,  ///< as Plain, sampled bilinearly at the offset positions
    Local,       ///< weight [Ho, Wo, O, I/G, Kh, Kw]
  };
  Kind kind = Kind::Plain;
  Window window = {};
  int64_t groups = 1;
  Epilogue epilogue = {};
  /// The result's type where it is not the input's. The multiplies may use the narrower of the two.
  std::optional<DType> result_type = {};

  auto attributes() const { return std::tie(kind, window, groups, epilogue, result_type); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
