// The ways to present a block of output pixels' windows as the rows of a matrix.
#pragma once

#include "cpu/conv/geometry.hpp"
#include "cpu/gemm/product.hpp"

namespace convlite::cpu {

class Loader {
 public:
  virtual ~Loader() = default;
  virtual std::string_view name() const = 0;
  /// Of a window's [Kh, Kw, C] axes, in the rows that `load` gives.
  virtual Shape window_strides() const = 0;
  /// The staging memory for so many pixels.
  virtual int64_t staging_floats(int64_t pixels) const = 0;
  /// `offsets` has room for one number a pixel.
  virtual LeftRows load(const Call& call, Range pixels, float* staging, int64_t* offsets) const = 0;
};

/// The loader that copies least, for blocks of up to `pixels`. With `in_pairs`, it rounds to bfloat16, and
/// `geometry` counts pairs of input channels. For integers, it counts elements likewise.
std::unique_ptr<Loader> choose_loader(const Problem& problem, const Geometry& geometry, const Routines& simd,
                                      bool in_pairs, int64_t pixels);

/// Writes one output pixel's window as [Kh, Kw, C].
void copy_window(CopyRows copy, const Geometry& geometry, const float* input, Pixel pixel, float* to);

/// A network's first layer reads its few channels in whatever layout the caller has them.
bool takes_any_layout(const Problem& problem);

}  // namespace convlite::cpu
