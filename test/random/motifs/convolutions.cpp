// Single layers over pictures.
#include "motifs/motifs.hpp"
#include "ops/conv.hpp"
#include "ops/gradients.hpp"

namespace convlite::test {
namespace {

using ops::Conv;
using ops::Window;

int64_t any_groups(Sketch& sketch, Expr x) {
  const int64_t channels = std::max<int64_t>(x.size(1), 1);
  return sketch.dice.pick<int64_t>({1, 1, 1, 1, channels, sketch.dice.divisor_of(channels)});
}

int64_t any_filters(Sketch& sketch, Expr x, int64_t groups) {
  if (groups == 1) return sketch.dice.one_in(4) ? x.size(1) : sketch.channels();
  return sketch.dice.one_in(3) ? groups * sketch.dice.between(1, 3) : x.size(1);
}

Expr any_bias(Sketch& sketch, Expr x, int64_t filters) {
  if (sketch.dice.one_in(4)) return {};
  return sketch.misses(24) ? sketch.variable({filters}, x.dtype()) : sketch.fixed(x, {filters});
}

Shape result_of(Expr x, int64_t filters, const Window& window) {
  return {x.size(0), filters, window.y.output_size(x.size(2)), window.x.output_size(x.size(3))};
}

Expr convolution(Sketch& sketch, Expr x) {
  const int64_t groups = any_groups(sketch, x);
  const int64_t filters = any_filters(sketch, x, groups);
  return finished(sketch, convolved(sketch, x, filters, any_window(sketch), groups), 1);
}

/// What is packed for one layer must not serve another that only looks like it.
Expr shared_filters(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  const int64_t groups = any_groups(sketch, x);
  const int64_t size = dice.pick({1, 3, 3});
  const Shape shape{any_filters(sketch, x, groups), x.size(1) / groups, size, size};
  sketch.afford(2 * x.count() * shape[0] / groups * size * size);
  const Expr weight = sketch.weights(x, shape, 0, shape.sub(1, 4).count());
  const Expr bias = any_bias(sketch, x, shape[0]);
  const auto use = [&](Expr input) {
    const Window window = Window::square(size, dice.pick({1, 1, 2}), dice.pick({0, 1, 1}), dice.pick({1, 1, 1, 2}));
    const bool transposes = shape[0] == x.size(1) && sketch.misses();
    const Conv conv{transposes ? Conv::Kind::Transposed : Conv::Kind::Plain, window, groups};
    const Expr scale = dice.one_in(3) ? sketch.fixed(x, {shape[0]}) : Expr{};
    const Expr filters = sketch.misses() ? weight.flip(dice.below(4)) : weight;
    return finished(sketch, build::make(conv, {sketch.rounded(input), filters, sketch.misses() ? Expr{} : bias, scale}),
                    1);
  };
  const Expr first = use(x);
  sketch.keep(first);
  if (sketch.misses()) sketch.keep(weight);
  return use(dice.one_in(2) ? x : first.size(1) == x.size(1) ? first : x + sketch.partner(x));
}

Expr padded_convolution(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  for (int left = int(dice.between(1, 3)); left > 0; --left) {
    const int64_t axis = sketch.misses() ? 1 : dice.between(2, 3);
    const Shape amounts{dice.between(-1, 3), dice.between(-1, 3)};
    x = x.pad(axis, amounts[0], amounts[1], sketch.dice.one_in(4) ? 0.5 : 0);
  }
  return convolution(sketch, x);
}

Expr transposed_convolution(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  const auto any_axis = [&] {
    return ops::WindowAxis{dice.between(1, 5), dice.pick({1, 2, 2, 2, 3, 4}), dice.pick({1, 1, 1, 1, 2, 3}),
                           dice.pick({0, 0, 1, 1, 2, 3, -1}), dice.pick({0, 0, 1, 1, 2, -1, -2})};
  };
  Window window{any_axis(), any_axis()};
  if (!dice.one_in(3)) window.x = window.y;
  const int64_t groups = any_groups(sketch, x);
  const int64_t filters = any_filters(sketch, x, groups);
  const Shape shape{x.size(1), filters / groups, window.y.size, window.x.size};
  const int64_t phases = window.y.stride * window.x.stride;
  sketch.afford(x.count() * phases * std::max<int64_t>(shape.sub(1, 4).count(), 20));
  Expr weight = sketch.weights(x, shape, 1, x.size(1) / groups * ceil_div(window.taps(), phases));
  // As in a gradient.
  if (dice.one_in(5))
    return build::make(Conv{Conv::Kind::Transposed, window, groups},
                       {x, weight + sketch.variable(shape, x.dtype()) / 16});
  const Expr bias = any_bias(sketch, x, filters);
  return finished(sketch, build::make(Conv{Conv::Kind::Transposed, window, groups}, {x, weight, bias}), 1);
}

Expr deformable_or_local(Sketch& sketch, Expr x) {
  const Window window = any_window(sketch);
  const int64_t groups = any_groups(sketch, x);
  const Shape result = result_of(x, any_filters(sketch, x, groups), window);
  const int64_t terms = x.size(1) / groups * window.taps();
  sketch.afford(8 * result.count() * terms);
  const Expr bias = any_bias(sketch, x, result[1]);
  if (sketch.dice.one_in(2)) {
    const Shape banks{result[2], result[3], result[1], x.size(1) / groups, window.y.size, window.x.size};
    const Expr weight = sketch.weights(x, banks, 2, terms);
    return finished(sketch, build::make(Conv{Conv::Kind::Local, window, groups}, {x, weight, bias}), 1);
  }
  const Expr weight = sketch.weights(x, {result[1], x.size(1) / groups, window.y.size, window.x.size}, 0, terms);
  const int64_t taps = window.taps() * (sketch.dice.one_in(3) ? sketch.dice.divisor_of(x.size(1)) : 1);
  sketch.afford(40 * result.with(1, taps).count());
  const Expr offset = sketch.variable(result.with(1, 2 * taps), x.dtype());
  const Expr mask = sketch.dice.one_in(2) ? sketch.fixed(x, result.with(1, taps), 0, 1) : Expr{};
  const Conv conv{Conv::Kind::Deformable, window, groups};
  return finished(sketch, build::make(conv, {x, weight, bias, {}, {}, offset, mask}), 1);
}

Expr filter_gradient(Sketch& sketch, Expr x) {
  // Winograd's method takes only layers of this size.
  const bool is_large = sketch.dice.one_in(4);
  const auto at_least = [&](int64_t size) { return sketch.capped(size + sketch.dice.below(4)); };
  if (is_large) x = sketch.variable({1, at_least(16), at_least(11), at_least(12)});
  const Window window = is_large ? Window::square(3, 1, sketch.dice.between(0, 2)) : any_window(sketch);
  const int64_t groups = any_groups(sketch, x);
  const Shape result = result_of(x, any_filters(sketch, x, groups), window);
  sketch.afford(result.count() * x.size(1) / groups * window.taps());
  const Expr gradient = sketch.variable(result, x.dtype()) / std::sqrt(double(result.with(1, 1).count() + 1));
  return build::make(ops::FilterGradient{window, groups}, {x, gradient});
}

/// Large filters on few channels, which lie side by side or overlap.
Expr patches(Sketch& sketch, Expr /*x*/) {
  Dice& dice = sketch.dice;
  const int64_t size = dice.pick({7, 8, 8, 9, 11, 14, 16});
  const int64_t stride = dice.pick<int64_t>({size, size, 2, 3, 4, size - 1});
  const auto side = [&] { return size + sketch.capped(dice.between(0, 3 * stride)); };
  const Expr x = sketch.variable({sketch.batch(), dice.between(1, 4), side(), side()});
  Window window = Window::square(size, stride, stride == size && !sketch.misses() ? 0 : dice.between(0, 4));
  if (sketch.misses()) window.y.stride = dice.between(1, size);
  return finished(sketch, convolved(sketch, x, sketch.channels(), window), 1);
}

build::ResampleAxis linear_axis(int64_t input, int64_t output) {
  build::ResampleAxis axis{2, {}, {}};
  for (int64_t i = 0; i < output; ++i) {
    const double position = double(i * input) / double(output);
    const auto low = int64_t(position);
    axis.positions.insert(axis.positions.end(), {low, std::min(low + 1, input - 1)});
    axis.weights.insert(axis.weights.end(), {1 - (position - double(low)), position - double(low)});
  }
  return axis;
}

Expr resize(Sketch& sketch, Expr x) {
  require(x.count() > 0, "there is nothing to resize");
  const bool doubles = sketch.dice.one_in(2);
  const bool is_linear = sketch.dice.one_in(2);
  const auto axis = [&](int number) {
    const int64_t size = doubles ? 2 * x.size(number) : sketch.dice.between(1, 2 * x.size(number) + 1);
    return (is_linear != sketch.misses() ? linear_axis : build::ResampleAxis::nearest)(x.size(number), size);
  };
  const std::array axes{axis(2), axis(3)};
  return sketch.rounded({sketch.graph, build::resample(sketch.graph, x.value(), axes[0], axes[1])});
}

}  // namespace

Window any_window(Sketch& sketch) {
  Dice& dice = sketch.dice;
  const auto any_axis = [&] {
    return ops::WindowAxis{dice.pick({1, 2, 3, 3, 4, 5, 7}), dice.pick({1, 1, 1, 2, 2, 3}), dice.pick({1, 1, 1, 2, 3}),
                           dice.between(-1, 4), dice.between(-1, 4)};
  };
  switch (dice.below(10)) {
    case 0:
    case 1:
      return Window::square(1, dice.pick({1, 1, 1, 2}));
    case 2:
    case 3:
    case 4:
      return Window::square(3, dice.pick({1, 1, 2}), sketch.misses() ? 0 : 1);
    case 5: {
      const int64_t size = dice.pick({2, 5, 5, 7});
      return Window::square(size, dice.pick({1, 2}), (size - 1) / 2);
    }
    case 6: {
      const int64_t dilation = dice.pick({2, 3, 6, 12});
      return Window::square(3, 1, dilation, dilation);
    }
    case 7: {
      const ops::WindowAxis axis = any_axis();
      return {axis, axis};
    }
    default:
      return {any_axis(), any_axis()};
  }
}

Expr convolved(Sketch& sketch, Expr x, int64_t filters, const Window& window, int64_t groups) {
  const Shape shape{filters, x.size(1) / groups, window.y.size, window.x.size};
  const int64_t terms = shape.sub(1, 4).count();
  sketch.afford(result_of(x, filters, window).count() * (terms + 20));
  return build::make(Conv{.window = window, .groups = groups},
                     {sketch.rounded(x), sketch.weights(x, shape, 0, terms), any_bias(sketch, x, filters)});
}

Expr pooled(Sketch& sketch, Expr x) {
  using enum ops::Pool::Kind;
  Dice& dice = sketch.dice;
  const Window halving = Window::square(dice.pick({2, 3}), 2, dice.pick({0, 1}));
  const ops::Pool pool{dice.pick({Max, Max, Average, AverageWithPadding}),
                       dice.one_in(2) ? halving : any_window(sketch), dice.one_in(2)};
  return sketch.rounded(build::make(pool, {x}));
}

Motifs convolution_motifs() {
  using enum Motif::Takes;
  return {{Picture, 20, convolution},
          {Picture, 3, shared_filters},
          {Picture, 4, padded_convolution},
          {Picture, 6, transposed_convolution},
          {Picture, 3, deformable_or_local},
          {Picture, 2, filter_gradient},
          {Nothing, 2, patches},
          {Picture, 7, pooled},
          {Picture, 3, resize}};
}

}  // namespace convlite::test
