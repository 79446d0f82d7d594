// What only quantised graphs have. The other motifs round their own results there.
#include "motifs/motifs.hpp"
#include "ops/integer.hpp"

namespace convlite::test {
namespace {

using ops::Quantisation;
using ops::Window;

Expr quantised(Expr x, const Quantisation& grid) { return build::make(ops::Quantise{grid}, {x}); }

Expr dequantised(Expr bytes, const Quantisation& grid) { return build::make(ops::Dequantise{grid}, {bytes}); }

Expr byte_input(Sketch& sketch, Expr /*x*/) {
  const Quantisation grid = sketch.grid();
  const Expr bytes(sketch.graph, sketch.input(sketch.random_bytes({grid.dtype, sketch.picture_shape()}), {}));
  return sketch.dice.one_in(3) ? bytes.cast(DType::F32) / 100 : dequantised(bytes, grid);
}

/// Operators between a pair, on the bytes themselves. They may be an output, or be read on another grid.
Expr moved_bytes(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  Quantisation grid = sketch.grid();
  Expr bytes = quantised(x, grid);
  for (int left = dice.below(3); left > 0; --left) {
    const int kind = dice.below(4);
    if (kind == 0) bytes = rearranged(sketch, bytes);
    if (kind == 1) bytes = build::concat({bytes, bytes.flip(-1)}, dice.below(bytes.rank()));
    if (kind == 2) bytes = build::make(ops::Pool{.window = any_window(sketch)}, {bytes});
    if (kind == 3) bytes = bytes.pad(dice.below(bytes.rank()), 1, 2, grid.zero_point);
  }
  if (dice.one_in(2)) sketch.keep(bytes);
  if (sketch.misses()) grid = sketch.grid().in(grid.dtype);
  return dequantised(bytes, grid);
}

/// As ONNX's ConvInteger is lowered.
Expr integer_convolution(Sketch& sketch, Expr x) {
  const Quantisation grid = sketch.grid();
  const Window window = any_window(sketch);
  const Shape filters{sketch.channels(), x.size(1), window.y.size, window.x.size};
  sketch.afford(x.count() * filters[0] * window.taps());
  const double unit = grid.scale / 100 / std::sqrt(double(filters.sub(1, 4).count() + 1));
  return finished(sketch,
                  build::make(ops::IntegerConv{window, 1, grid.zero_point},
                              {quantised(x, grid),
                               sketch.fixed(sketch.random_bytes({DType::I8, filters})),
                               {},
                               sketch.fixed(sketch.random({DType::F32, {filters[0]}}, unit, 2 * unit))}),
                  1);
}

/// A function of one byte, which becomes a table, or of two, which cannot.
Expr function_of_bytes(Sketch& sketch, Expr x) {
  const Expr start = x = sketch.rounded(x);
  for (int left = int(sketch.dice.between(1, 3)); left > 0; --left) {
    x = activated(sketch, x);
    if (sketch.dice.one_in(2)) x = sketch.sum(x, sketch.misses() ? sketch.partner(x) : start * -0.5);
    if (sketch.dice.one_in(2)) x = sketch.rounded(x);
  }
  return sketch.rounded(x);
}

/// ResNet's blocks, with the widths that Hopper fuses.
Expr bottlenecks(Sketch& sketch, Expr /*x*/) {
  Dice& dice = sketch.dice;
  const auto rectified = [&](Expr y) {
    if (sketch.misses(24)) return sketch.rounded(activated(sketch, y));
    return sketch.rounded(y.apply(ops::Function::Kind::Relu), Quantisation{DType::U8, float(dice.real(0.01, 0.03))});
  };
  const auto width = [&](int64_t usual) { return sketch.capped(sketch.misses(24) ? usual + 16 : usual); };
  const Shape pixels{dice.between(1, 2), dice.between(1, 4), dice.between(1, 5)};
  Expr x = rectified(sketch.variable({pixels[0], width(dice.pick({64, 128})), pixels[1], pixels[2]}));
  for (int left = int(dice.between(1, 2)); left > 0; --left) {
    const int64_t stride = dice.pick({1, 1, 2});
    const int64_t middle = width(dice.pick({64, 64, 128}));
    const int64_t wide = width(dice.pick({128, 128, 256}));
    const Window window = middle <= 64 && dice.one_in(2) ? Window::square(3, stride, 1) : Window::square(1, stride);
    const Expr narrow = rectified(convolved(sketch, x, middle));
    Expr main = convolved(sketch, rectified(convolved(sketch, narrow, middle, window)), wide);
    if (dice.one_in(2)) main = sketch.rounded(main);
    const Expr side =
        main.shape() == x.shape() ? x : sketch.rounded(convolved(sketch, x, wide, Window::square(1, stride)));
    x = rectified(sketch.sum(main, side));
  }
  return x;
}

}  // namespace

Motifs byte_motifs() {
  using enum Motif::Takes;
  return {{Nothing, 4, byte_input},
          {Picture, 8, moved_bytes},
          {Picture, 3, integer_convolution},
          {Any, 8, function_of_bytes},
          {Nothing, 8, bottlenecks}};
}

}  // namespace convlite::test
