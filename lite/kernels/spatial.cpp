// Pools, resizes and the other layers of detectors.
#include "ops/spatial.hpp"

#include <cmath>

#include "graph/reorg.hpp"
#include "lite/kernels/kernels.hpp"
#include "lite/tensors.hpp"
#include "ops/views.hpp"

namespace convlite::kernels {
namespace {

using build::Expr;
using build::ResampleAxis;

Expr resampled(Expr x, const ResampleAxis& rows, const ResampleAxis& columns) {
  return {x.graph(), build::resample(x.graph(), x.value(), rows, columns)};
}

ResampleAxis resize_axis(int64_t input, int64_t output, Resizing mode) {
  require(output >= 0 && output <= build::kMostTableEntries, "a size of ", output, " must be from 0 to ",
          build::kMostTableEntries);
  require(input > 0 || output == 0, "x is empty, and cannot be enlarged");
  if (mode == Resizing::Nearest) return ResampleAxis::nearest(input, output);
  ResampleAxis axis{mode == Resizing::Edge ? 1 : 2, {}, {}};
  const auto add = [&](int64_t position, double weight) {
    axis.positions.push_back(std::min(position, input - 1));
    axis.weights.push_back(weight);
  };
  for (int64_t i = 0; i < output; ++i) {
    if (mode == Resizing::Edge) {
      add(i, 1);
      continue;
    }
    const double source = mode == Resizing::Bilinear
                              ? std::max((double(i) + 0.5) * double(input) / double(output) - 0.5, 0.0)
                              : double(i * (input - 1)) / double(std::max<int64_t>(output - 1, 1));
    add(int64_t(source), 1 - (source - std::floor(source)));
    add(int64_t(source) + 1, source - std::floor(source));
  }
  return axis;
}

void check_stride(int64_t stride) { ops::WindowAxis{.stride = stride}.validate(); }

Expr accumulated(const Scope& scope, Expr result) {
  const Expr previous = scope.previous(result);
  return previous ? previous + result : result;
}

}  // namespace

void max_pool2d(const Tensor& x, const ops::Window& window, bool ceil, Target target) {
  Call("max_pool2d", {{"x", x}}).keyed(window, ceil).following_layout().run(target, [&](const Scope& scope) {
    return build::make(ops::Pool{ops::Pool::Kind::Max, window, ceil}, {scope.floats(0, 4)});
  });
}

void resize(const Tensor& x, int64_t channels, Size size, Resizing mode, Target target) {
  Call("resize", {{"x", x}}).keyed(channels, size, mode).following_layout().run(target, [&](const Scope& scope) {
    const Expr pictures = scope.floats(0, 4);
    const int64_t kept = channels != 0 ? std::min(channels, x.shape[1]) : x.shape[1];
    require(channels >= 0 && (channels <= kept || (mode == Resizing::Edge && kept > 0)), "size asks for ", channels,
            " channels, but x has ", x.shape[1]);
    const auto resized = [&](Expr planes) {
      return resampled(planes, resize_axis(x.shape[2], size.height, mode), resize_axis(x.shape[3], size.width, mode));
    };
    const Expr result = resized(pictures.slice(1, 0, kept));
    return channels <= kept
               ? result
               : build::concat(
                     {result, resized(pictures.slice(1, kept - 1, 1).expand(x.shape.with(1, channels - kept)))}, 1);
  });
}

void upsample(const Tensor& x, int64_t stride, Scaling scaling, Target target) {
  Call("upsample", {{"x", x}})
      .keyed(stride, scaling)
      .accumulating(scaling.beta)
      .following_layout()
      .run(target, [&](const Scope& scope) {
        check_stride(stride);
        const Expr pictures = scaled(scope.floats(0, 4), scaling.alpha);
        const auto repeats = [&](int axis) {
          return resize_axis(x.shape[axis], x.shape[axis] * stride, Resizing::Nearest);
        };
        return accumulated(scope, resampled(pictures, repeats(2), repeats(3)));
      });
}

void upsample_grad(const Tensor& dy, int64_t stride, Scaling scaling, Target target) {
  Call("upsample_grad", {{"dy", dy}})
      .keyed(stride, scaling)
      .accumulating(scaling.beta)
      .following_layout()
      .run(target, [&](const Scope& scope) {
        check_stride(stride);
        const Expr gradient = scope.floats(0, 4);
        const auto sums = [&](int axis) {
          require(dy.shape[axis] % stride == 0, "stride ", stride, " does not divide the sides of dy ", dy.shape);
          ResampleAxis runs = resize_axis(dy.shape[axis], dy.shape[axis], Resizing::Nearest);
          runs.taps = stride;
          return runs;
        };
        return accumulated(scope, scaled(resampled(gradient, sums(2), sums(3)), scaling.alpha));
      });
}

void reorg(const Tensor& x, int64_t stride, Target target) {
  Call("reorg", {{"x", x}}).keyed(stride).run(target, [&](const Scope& scope) {
    check_stride(stride);
    return Expr(scope.graph, build::reorg(scope.graph, scope[0].with_rank(4, "x").value(), stride));
  });
}

void shortcut(const Tensor& x, const Tensor& out, Scaling scaling, void* stream) {
  require(x.shape.rank() == 4 && out.shape.rank() == 4 && x.shape[0] == out.shape[0], "shortcut: x ", x.shape,
          " and out ", out.shape, " must have 4 axes, and the same batch");
  Tensor from = x;
  Tensor to = out;
  for (int axis = 1; axis < 4; ++axis) {
    const int64_t count = std::min(x.shape[axis], out.shape[axis]);
    for (Tensor* side : {&from, &to})
      *side = view_of(*side, ops::Slice{axis, 0, count, axis == 1 || count == 0 ? 1 : side->shape[axis] / count});
  }
  Call("shortcut", {{"x", from}})
      .keyed(scaling)
      .accumulating(scaling.beta)
      .in_place()
      .run({to, stream},
           [&](const Scope& scope) { return accumulated(scope, scaled(scope.floats(0, 4), scaling.alpha)); });
}

void softmax(const Tensor& x, int axis, double temperature, Target target) {
  Call("softmax", {{"x", x}})
      .keyed(axis, temperature)
      .in_place()
      .following_layout()
      .run(target, [&](const Scope& scope) {
        const Expr scores = scope.floats(0, Scope::kAnyRank);
        constexpr double kColdest = 1e-37;  // Kernels multiply by its reciprocal, in float32.
        return build::make(
            ops::Softmax{scores.axis(axis), float(temperature > 0 ? std::max(temperature, kColdest) : temperature)},
            {scores});
      });
}

}  // namespace convlite::kernels
