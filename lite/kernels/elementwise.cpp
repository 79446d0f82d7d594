// Fills, sums and activations.
#include <cmath>

#include "lite/kernels/kernels.hpp"

namespace convlite::kernels {
namespace {

using build::Expr;

/// A vector, shaped to broadcast along the channels of `shape`.
Expr per_channel(Expr vector, std::string_view name, const Shape& shape) {
  require(shape.rank() >= 2 && vector.shape() == Shape{shape[1]}, name, " has shape ", vector.shape(),
          ", but must hold one value for each channel of ", shape);
  return vector.along(1, shape.rank());
}

}  // namespace

void fill(Tensor out, double value, void* stream) {
  Call("fill", {}).keyed(value).run({out, stream}, [&](const Scope& scope) {
    return build::full(scope.graph, out, value);
  });
}

void fill_channels(Tensor out, const Tensor& values, void* stream) {
  Call("fill", {{"value", values}}).run({out, stream}, [&](const Scope& scope) {
    return per_channel(scope[0], "value", out.shape).expand(out.shape);
  });
}

void add(const Tensor& x, const Tensor& y, double alpha, Target target) {
  Call("add", {{"x", x}, {"y", y}}).keyed(alpha).in_place().following_layout().run(target, [&](const Scope& scope) {
    require(x.dtype == y.dtype, "y is ", y.dtype, ", but x is ", x.dtype);
    require(is_float(x.dtype) || alpha == std::trunc(alpha), "alpha is ", alpha, ", but x is ", x.dtype);
    try {
      return scope[0] + scaled(scope[1], alpha);
    } catch (const Error& error) {
      throw error.within("x and y");
    }
  });
}

void add_scalar(const Tensor& x, double value, Target target) {
  Call("add", {{"x", x}}).keyed(value, true).in_place().following_layout().run(target, [&](const Scope& scope) {
    return scope.floats(0, Scope::kAnyRank) + value;
  });
}

void activate(std::string_view name, const Tensor& x, const Tensor& bias, const ops::Function& function,
              Target target) {
  Call(name, {{"x", x}, {"bias", bias}})
      .keyed(function)
      .in_place()
      .following_layout()
      .run(target, [&](const Scope& scope) {
        require(is_float(x.dtype), "x is ", x.dtype, ", but must be floats");
        require(!bias || bias.dtype == x.dtype, "bias is ", bias.dtype, ", but x is ", x.dtype);
        const Expr sum = bias ? scope[0] + per_channel(scope[1], "bias", x.shape) : scope[0];
        return sum.apply(function.kind, function.alpha, function.beta);
      });
}

}  // namespace convlite::kernels
