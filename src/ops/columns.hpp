// Between pictures and their windows' taps, which are [N, C, Kh, Kw, Ho, Wo].
#pragma once

#include "ops/op.hpp"
#include "ops/window.hpp"

namespace convlite::ops {

/// Each window's taps, with zeros for the padding. Without padding, `Windows` gives the same as a view.
struct Unfold {
  static constexpr std::string_view kName = "Unfold";
  Window window = {};

  auto attributes() const { return std::tie(window); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// Adds each tap to the pixel that it came from, in the order of the taps, onto an optional picture or else zeros.
/// Taps that fall outside are dropped, so the window's end padding has no effect. Integers wrap.
struct Fold {
  static constexpr std::string_view kName = "Fold";
  enum Input : int { kTaps, kStart };
  Window window = {};
  int64_t height = 0;
  int64_t width = 0;
  bool flip = false;  ///< Tap (u, v) came from where tap (Kh − 1 − u, Kw − 1 − v) would have.

  auto attributes() const { return std::tie(window, height, width, flip); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// The taps that a deformable `Conv` multiplies, for offsets and an optional mask as it takes them.
struct DeformedTaps {
  static constexpr std::string_view kName = "DeformedTaps";
  enum Input : int { kImage, kOffsets, kMask };
  Window window = {};

  auto attributes() const { return std::tie(window); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
