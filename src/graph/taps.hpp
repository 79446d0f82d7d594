// Sliding windows as views, and the products over them. Pictures here are [N, C, H, W].
#pragma once

#include "graph/expr.hpp"
#include "ops/gradients.hpp"

namespace convlite::build {

/// The window's positions on pictures of this shape, as [N, C, Ho, Wo].
Shape grid_of(const Shape& pictures, const ops::Window& window);

/// Every tap of every window, as [N, C, Kh, Kw, Ho, Wo]. It is a view of `x`, or of a copy with the padding.
Expr taps_of(Expr x, const ops::Window& window);

/// The same result from a `Contract`, for devices with no kernel of their own for it.
Expr as_contraction(const ops::FilterGradient& op, Expr x, Expr dy);

}  // namespace convlite::build
