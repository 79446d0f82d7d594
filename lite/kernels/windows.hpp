// What the functions with sliding windows share. Pictures here are [N, C, H, W].
#pragma once

#include "graph/expr.hpp"
#include "ops/window.hpp"

namespace convlite::kernels {

/// The window's positions on pictures of this shape, as [N, C, Ho, Wo].
Shape grid_of(const Shape& pictures, const ops::Window& window);

/// Every tap of every window, as [N, C, Kh, Kw, Ho, Wo]. It is a view of `x`, or of a copy with the padding.
build::Expr taps_of(build::Expr x, const ops::Window& window);

}  // namespace convlite::kernels
