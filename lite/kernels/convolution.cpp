// The three passes of convolutions and of locally connected layers, and deformable convolution.
#include <cmath>
#include "core/axes.hpp"

#include "graph/taps.hpp"
#include "lite/kernels/kernels.hpp"
#include "ops/columns.hpp"
#include "ops/contraction.hpp"
#include "ops/conv.hpp"
#include "ops/gradients.hpp"
#include "ops/views.hpp"

namespace convlite::kernels {
namespace {

using build::Expr;
using build::grid_of;
using build::make;

/// Converts between the caller's axes and the logical [N, C, H, W] and [..., O, I, Kh, Kw].
class Layer {
 public:
  Layer(const Scope& scope, const Convolution& conv) : scope_(scope), conv_(conv) {
    require(conv.groups > 0, "groups is ", conv.groups, ", but must be positive");
  }

  Expr pictures(size_t index) const { return floats(index, 4).transpose(picture_axes()); }
  Expr results(size_t index) const { return floats(index, 4).transpose(result_axes()); }
  Expr filters(size_t index, int rank) const { return floats(index, rank).transpose(filter_axes(rank)); }
  /// The CPU computes in float32, and windows must be views of what is already converted.
  Expr floats(size_t index, int rank) const {
    const Expr x = scope_.floats(index, rank);
    return x && scope_.on_host ? x.cast(DType::F32) : x;
  }

  /// These add beta·out.
  Expr as_pictures(Expr x) const { return finished(x, picture_axes()); }
  Expr as_results(Expr y) const { return finished(y, result_axes()); }
  Expr as_filters(Expr w) const { return finished(w, filter_axes(w.rank())); }

  ops::Window window_of(Expr w) const {
    ops::Window window = conv_.window;
    window.y.size = w.size(-2);
    window.x.size = w.size(-1);
    return window;
  }

  /// Whether products run along the images rather than along the channels.
  bool has_images_last(bool is_local) const {
    return conv_.order >= Order::Chwn || (is_local && conv_.order == Order::Nchw);
  }

  /// Splits an axis into the groups and their members.
  Expr grouped(Expr x, int axis, std::string_view name) const {
    require(x.size(axis) % conv_.groups == 0, conv_.groups, " groups do not divide the ", x.size(axis), " ", name);
    return x.split(axis, {conv_.groups, x.size(axis) / conv_.groups});
  }

 private:
  Shape picture_axes() const {
    return conv_.order == Order::Nchw   ? Shape{0, 1, 2, 3}
           : conv_.order == Order::Nhwc ? Shape{0, 3, 1, 2}
                                        : Shape{3, 0, 1, 2};
  }
  Shape result_axes() const { return conv_.order == Order::ChwnModuleFirst ? Shape{3, 2, 0, 1} : picture_axes(); }
  Shape filter_axes(int rank) const {
    Shape axes = rank == 4 ? Shape{} : Shape{0, 1};
    for (const int64_t axis : picture_axes()) axes.push_back(rank - 4 + axis);
    return axes;
  }

  Expr finished(Expr x, const Shape& axes) const {
    x = x.transpose(inverse_order(axes));
    // The copy is what a convolution may take as its residual: `out` itself it would overwrite too soon.
    if (const Expr previous = scope_.previous(x))
      x = x + (scope_.beta == 1 ? make(ops::Copy{x.dtype()}, {previous}) : previous);
    return x.cast(scope_[0].dtype());
  }

  const Scope& scope_;
  const Convolution& conv_;
};

/// `x`, moved if need be so that it is dense with its axes in this order.
Expr dense_in(const Shape& order, Expr x) {
  // Only dense strides allow one axis. `reshape` would cancel the two steps.
  const Expr flat = make(ops::Reshape{{x.count()}}, {x.transpose(order)});
  return make(ops::Reshape{x.shape().permuted(order)}, {flat}).transpose(inverse_order(order));
}

/// `x` with its images or its channels adjacent.
Expr arranged(Expr x, bool images_last) { return dense_in(images_last ? Shape{1, 2, 3, 0} : Shape{0, 2, 3, 1}, x); }

/// alpha·(x ⋆ w + bias), where alpha meets the sums before they are rounded.
Expr convolve(const ops::Conv& op, Expr x, Expr w, Expr bias, double alpha) {
  const Expr plain = make(op, {x, w, bias});
  if (alpha == 1) return plain;
  const Expr scale = build::full(x.graph(), {DType::F32, {plain.size(1)}}, alpha);
  return make(op, {x, w, bias ? bias.cast(DType::F32) * alpha : bias, scale});
}

void check_gradient(Expr dy, const Shape& pictures, const ops::Window& window) {
  const Shape expected = grid_of(pictures, window).with(1, dy.size(1));
  require(dy.shape() == expected, "dy has the images, channels, rows and columns ", dy.shape(),
          ", but the layer gives ", expected);
}

void check_filters(Expr w, Expr dy) {
  require(w.size(-4) == dy.size(1), "w has ", w.size(-4), " filters, but dy has ", dy.size(1), " channels");
}

void check_banks(Expr w, const Shape& grid) {
  require(w.shape().sub(0, 2) == grid.sub(2, 4), "w has banks for ", w.shape().sub(0, 2), " positions, but there are ",
          grid.sub(2, 4));
}

void check_channels(Expr x, Expr w, int64_t groups) {
  require(x.size(1) == w.size(-3) * groups, "x has ", x.size(1), " channels, but w expects ", w.size(-3),
          " in each of ", groups, " groups");
}

/// The checked operands of a convolution's input gradient, and two ways to it.
struct InputGradient {
  InputGradient(const Scope& scope, Size input, const Convolution& conv)
      : layer(scope, conv),
        gradient(layer.results(0)),
        filters(layer.filters(1, 4)),
        window(layer.window_of(filters)),
        groups(conv.groups),
        pictures{gradient.size(0), filters.size(1) * groups, input.height, input.width} {
    check_filters(filters, gradient);
    check_gradient(gradient, pictures, window);
  }

  bool is_empty() const { return pictures.count() == 0 || gradient.count() == 0; }

  Expr transposed(double alpha) const {
    ops::Window exact = window;
    exact.y.pad_end = window.y.source(gradient.size(2) - 1, window.y.size - 1) + 1 - pictures[2];
    exact.x.pad_end = window.x.source(gradient.size(3) - 1, window.x.size - 1) + 1 - pictures[3];
    return convolve({ops::Conv::Kind::Transposed, exact, groups}, gradient, filters, {}, alpha);
  }

  /// This needs room for every tap of every window.
  Expr by_taps(double alpha) const {
    const Expr taps =
        make(ops::Contract{1, 1, float(alpha)}, {layer.grouped(filters, 0, "filters of w").move_axis(1, 4),
                                                 layer.grouped(gradient, 1, "channels of dy").move_axis(0, 2)});
    return make(ops::Fold{window, pictures[2], pictures[3]}, {taps.merge(0, 2).move_axis(3, 0)});
  }

  Layer layer;
  Expr gradient;
  Expr filters;
  ops::Window window;
  int64_t groups;
  Shape pictures;
};

/// The CPU makes most strided gradients dense by filling the filters up with zeros, which only finite numbers ignore.
bool would_spread(const Tensor& dy, const Tensor& w, Size input, const Convolution& conv) {
  if (!dy.place.is_host() || (conv.window.y.stride == 1 && conv.window.x.stride == 1)) return false;
  Tensor sum;
  Call("conv2d_grad_input", {{"dy", dy}, {"w", w}})
      .keyed(true, input, conv)
      .run({sum, nullptr}, [&](const Scope& scope) {
        const InputGradient pass(scope, input, conv);
        if (pass.is_empty() || scope.has_kernel_for(pass.transposed(1)))
          return build::full(scope.graph, {DType::F32, {}}, 0);
        Shape by_stride{0, 1, 2, 3};
        std::ranges::sort(by_stride, std::greater{}, [&](int64_t axis) { return dy.strides[axis]; });
        constexpr auto kSum = ops::Reduce::Kind::Sum;
        return pass.layer.floats(0, 4).transpose(by_stride).reduce(kSum, {2, 3}).reduce(kSum, {0, 1});
      });
  return !std::isfinite(sum.real(0));
}

Expr filter_gradient(const Scope& scope, const ops::FilterGradient& op, Expr x, Expr dy) {
  const Expr whole = make(op, {x, dy});
  return !scope.on_host || scope.has_kernel_for(whole) ? whole : as_contraction(op, x, dy);
}

/// Tiles of positions along one axis that have one size.
struct Tiles {
  int64_t first;
  int64_t count;
  int64_t size;

  /// The whole tiles, and then the smaller one at the edge.
  static std::vector<Tiles> cover(int64_t positions, int64_t size) {
    std::vector<Tiles> runs{{0, positions / size, size}, {positions - positions % size, 1, positions % size}};
    std::erase_if(runs, [](const Tiles& run) { return run.count * run.size == 0; });
    return runs;
  }

  /// A window whose taps are all that one of these tiles reads through `axis`, on pictures of this `length`.
  ops::WindowAxis over(const ops::WindowAxis& axis, int64_t length) const {
    const int64_t end = axis.source(first + count * size - 1, axis.size - 1) + 1;
    return {(size - 1) * axis.stride + axis.span(), size * axis.stride, 1, -axis.source(first, 0), end - length};
  }
};

/// [tiles down, tiles across, O, I/G, Kh, Kw]. Each tile becomes a group of channels of its own.
Expr tiled_filter_gradient(const Scope& scope, const ops::FilterGradient& op, Expr x, Expr dy, int64_t sum_width) {
  ops::Window inner = op.window;
  inner.y.pad_begin = inner.y.pad_end = inner.x.pad_begin = inner.x.pad_end = 0;
  std::vector<Expr> bands;
  for (const Tiles& rows : Tiles::cover(dy.size(2), sum_width)) {
    std::vector<Expr> parts;
    for (const Tiles& columns : Tiles::cover(dy.size(3), sum_width)) {
      const auto patches = [&](Expr pictures, const ops::Window& window) {
        return taps_of(pictures, {rows.over(window.y, pictures.size(2)), columns.over(window.x, pictures.size(3))})
            .transpose({0, 4, 5, 1, 2, 3})
            .merge(1, 4);
      };
      const Expr gradient = filter_gradient(scope, {inner, rows.count * columns.count * op.groups, op.scale},
                                            patches(x, op.window), patches(dy, {}));
      parts.push_back(gradient.split(0, {rows.count, columns.count, dy.size(1)}));
    }
    bands.push_back(build::concat(parts, 1));
  }
  return build::concat(bands, 0);
}

/// [Ho, Wo, G, O/G, N], of [N, O, Ho, Wo].
Expr by_position(const Layer& layer, Expr dy) {
  return layer.grouped(arranged(dy, layer.has_images_last(true)), 1, "channels of dy").transpose({3, 4, 1, 2, 0});
}

/// [Ho, Wo, G, I/G, Kh, Kw, N].
Expr taps_by_position(const Layer& layer, Expr x, const ops::Window& window) {
  return layer.grouped(taps_of(arranged(x, layer.has_images_last(true)), window), 1, "channels of x")
      .transpose({5, 6, 1, 2, 3, 4, 0});
}

}  // namespace

void conv2d(const Tensor& x, const Tensor& w, const Tensor& bias, const Convolution& conv, Scaling scaling,
            Target target) {
  Call call("conv2d", {{"x", x}, {"w", w}, {"bias", bias}});
  if (conv.order == Order::Nchw) call.following_layout();
  call.keyed(conv, scaling).accumulating(scaling.beta).run(target, [&](const Scope& scope) {
    const Layer layer(scope, conv);
    const Expr pictures = layer.pictures(0);
    const Expr filters = layer.filters(1, 4);
    check_channels(pictures, filters, conv.groups);
    const ops::Conv op{.window = layer.window_of(filters), .groups = conv.groups};
    return layer.as_results(convolve(op, pictures, filters, layer.floats(2, 1), scaling.alpha));
  });
}

void conv2d_grad_input(const Tensor& dy, const Tensor& w, Size input, const Convolution& conv, Scaling scaling,
                       Target target) {
  const bool by_taps = would_spread(dy, w, input, conv);
  Call call("conv2d_grad_input", {{"dy", dy}, {"w", w}});
  if (conv.order == Order::Nchw) call.following_layout();
  call.keyed(false, input, conv, scaling, by_taps).accumulating(scaling.beta).run(target, [&](const Scope& scope) {
    const InputGradient pass(scope, input, conv);
    if (pass.is_empty())
      return pass.layer.as_pictures(build::full(scope.graph, {pass.gradient.dtype(), pass.pictures}, 0));
    return pass.layer.as_pictures(by_taps ? pass.by_taps(scaling.alpha) : pass.transposed(scaling.alpha));
  });
}

void conv2d_grad_weight(const Tensor& x, const Tensor& dy, int64_t sum_width, const Convolution& conv, Scaling scaling,
                        Target target) {
  Call("conv2d_grad_weight", {{"x", x}, {"dy", dy}})
      .keyed(sum_width, conv, scaling)
      .accumulating(scaling.beta)
      .run(target, [&](const Scope& scope) {
        const Layer layer(scope, conv);
        require(sum_width >= 0, "sum_width is ", sum_width, ", but must be positive");
        const bool images_last = scope.on_host && layer.has_images_last(false);
        const Expr pictures = arranged(layer.pictures(0), images_last);
        const Expr gradient = arranged(layer.results(1), images_last);
        check_gradient(gradient, pictures.shape(), conv.window);
        layer.grouped(pictures, 1, "channels of x");
        layer.grouped(gradient, 1, "channels of dy");
        const ops::FilterGradient op{conv.window, conv.groups, float(scaling.alpha)};
        return layer.as_filters(sum_width > 0 ? tiled_filter_gradient(scope, op, pictures, gradient, sum_width)
                                              : filter_gradient(scope, op, pictures, gradient));
      });
}

void local2d(const Tensor& x, const Tensor& w, const Tensor& bias, const Convolution& conv, Scaling scaling,
             Target target) {
  Call("local2d", {{"x", x}, {"w", w}, {"bias", bias}})
      .keyed(conv, scaling)
      .accumulating(scaling.beta)
      .run(target, [&](const Scope& scope) {
        const Layer layer(scope, conv);
        const Expr pictures = layer.pictures(0);
        const Expr banks = layer.filters(1, 6);
        const ops::Window window = layer.window_of(banks);
        check_channels(pictures, banks, conv.groups);
        check_banks(banks, grid_of(pictures.shape(), window));
        Expr y = make(ops::Contract{3, 3, float(scaling.alpha)},
                      {layer.grouped(banks, 2, "filters of w"), taps_by_position(layer, pictures, window)});
        y = y.merge(2, 4).transpose({3, 2, 0, 1});
        if (const Expr shifts = layer.floats(2, 1)) {
          require(shifts.count() == y.size(1), "bias has ", shifts.count(), " values, but w has ", y.size(1),
                  " filters");
          y = y + scaled(shifts, scaling.alpha).along(1, 4);
        } else if (conv.order == Order::Nchw) {
          y = make(ops::Copy{y.dtype()}, {y});  // A position's results would each go to another line of memory.
        }
        return layer.as_results(y);
      });
}

void local2d_grad_input(const Tensor& dy, const Tensor& w, Size input, const Convolution& conv, Scaling scaling,
                        Target target) {
  Call("local2d_grad_input", {{"dy", dy}, {"w", w}})
      .keyed(input, conv, scaling)
      .accumulating(scaling.beta)
      .run(target, [&](const Scope& scope) {
        const Layer layer(scope, conv);
        const Expr gradient = layer.results(0);
        const Expr banks = layer.filters(1, 6);
        const ops::Window window = layer.window_of(banks);
        check_filters(banks, gradient);
        check_gradient(gradient, {gradient.size(0), 1, input.height, input.width}, window);
        check_banks(banks, gradient.shape());
        const Expr weights = layer.grouped(banks, 2, "filters of w");
        const ops::LocalInputGradient op{window, conv.groups, input.height, input.width, float(scaling.alpha)};
        if (!scope.on_host) {
          if (conv.order != Order::Nchw) return layer.as_pictures(make(op, {banks, gradient}));
          // A pixel's weights, and its results, would each lie in another line of memory.
          const Expr result = make(op, {dense_in({0, 1, 2, 4, 5, 3}, banks), arranged(gradient, false)});
          return layer.as_pictures(make(ops::Copy{result.dtype()}, {result}));
        }
        if (const Expr whole = make(op, {banks, gradient}); layer.has_images_last(true) && scope.has_kernel_for(whole))
          return layer.as_pictures(whole);
        // The taps are only parts of sums, so they stay in float32.
        const ops::Contract product{3, 1, float(scaling.alpha), true};
        const Expr upstream = by_position(layer, gradient);
        const Expr taps =
            layer.has_images_last(true)
                ? make(product, {weights.move_axis(3, 6), upstream}).transpose({6, 2, 3, 4, 5, 0, 1})
                : make(product, {upstream.move_axis(3, 4), weights.move_axis(4, 6)}).transpose({3, 2, 6, 4, 5, 0, 1});
        return layer.as_pictures(make(ops::Fold{window, input.height, input.width}, {taps.merge(1, 3)}));
      });
}

void local2d_grad_weight(const Tensor& x, const Tensor& dy, const Convolution& conv, Scaling scaling, Target target) {
  Call("local2d_grad_weight", {{"x", x}, {"dy", dy}})
      .keyed(conv, scaling)
      .accumulating(scaling.beta)
      .run(target, [&](const Scope& scope) {
        const Layer layer(scope, conv);
        const Expr pictures = layer.pictures(0);
        const Expr gradient = layer.results(1);
        check_gradient(gradient, pictures.shape(), conv.window);
        const Expr taps = taps_by_position(layer, pictures, conv.window).move_axis(6, 3);
        return layer.as_filters(
            make(ops::Contract{3, 1, float(scaling.alpha)}, {by_position(layer, gradient), taps}).merge(2, 4));
      });
}

void deform_conv2d(const Tensor& x, const Tensor& offset, const Tensor& w, const Tensor& bias, const Tensor& mask,
                   const Convolution& conv, Target target) {
  Call call("deform_conv2d", {{"x", x}, {"offset", offset}, {"w", w}, {"bias", bias}, {"mask", mask}});
  if (conv.order == Order::Nchw) call.following_layout();
  call.keyed(conv).run(target, [&](const Scope& scope) {
    const Layer layer(scope, conv);
    const Expr pictures = layer.pictures(0);
    const Expr filters = layer.filters(2, 4);
    const int64_t groups = std::max<int64_t>(pictures.size(1) / std::max<int64_t>(filters.size(1), 1), 1);
    check_channels(pictures, filters, groups);
    const ops::Conv op{ops::Conv::Kind::Deformable, layer.window_of(filters), groups};
    return layer.as_results(
        make(op, {pictures, filters, layer.floats(3, 1), {}, {}, layer.results(1), mask ? layer.results(4) : Expr{}}));
  });
}

}  // namespace convlite::kernels
