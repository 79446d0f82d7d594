// Runs of layers that a backend may make one step of.
#include "motifs/motifs.hpp"
#include "ops/boxes.hpp"
#include "ops/conv.hpp"

namespace convlite::test {
namespace {

using ops::Window;
using Function = ops::Function::Kind;

Expr layer(Sketch& sketch, Expr x, int64_t filters, const Window& window = {}, int64_t groups = 1) {
  return activated(sketch, convolved(sketch, x, filters, window, groups));
}

/// Mostly a multiple of 8.
int64_t whole_vectors(Sketch& sketch) { return sketch.misses() ? sketch.channels() : round_up(sketch.channels(), 8); }

Expr siblings(Sketch& sketch, Expr x) {
  x = sketch.rounded(x);
  const Window window = any_window(sketch);
  const bool share_activation = !sketch.misses();
  Expr last;
  for (int left = int(sketch.dice.between(2, 3)); left > 0; --left) {
    Expr y = convolved(sketch, x, whole_vectors(sketch), sketch.misses() ? any_window(sketch) : window);
    if (sketch.dice.one_in(2)) y = y * sketch.fixed(y, {y.size(1), 1, 1});
    y = share_activation ? y.apply(Function::Relu) : finished(sketch, y, 1);
    last = sketch.misses() ? y : sketch.dice.one_in(2) ? convolved(sketch, y, 8) : y * sketch.partner(y);
    sketch.keep(last);
  }
  return last;
}

Expr projected_block(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  const int64_t stride = dice.pick({1, 2, 2});
  const int64_t filters = whole_vectors(sketch);
  const auto scaled = [&](Expr y) {
    if (dice.one_in(2)) y = y * sketch.fixed(y, {filters, 1, 1});
    return sketch.misses(12) ? activated(sketch, y) : y;
  };
  const Window first = dice.one_in(2) ? Window::square(3, stride, 1) : Window::square(1, stride);
  const Expr narrow = layer(sketch, x, sketch.channels(), first);
  const Expr main = scaled(convolved(sketch, narrow, filters, dice.one_in(2) ? Window{} : Window::square(3, 1, 1)));
  const Expr side = scaled(convolved(sketch, x, filters, sketch.misses() ? first : Window::square(1, stride)));
  const Expr y = sketch.sum(main, side);
  return sketch.rounded(dice.one_in(3) ? y : activated(sketch, y));
}

/// Light layers, which the CPU runs band by band.
Expr inverted_residuals(Sketch& sketch, Expr x) {
  for (int left = sketch.dice.pick({1, 1, 2, 3}); left > 0; --left) {
    x = sketch.rounded(x);
    const int64_t wide = std::max<int64_t>(sketch.channels(), 1);
    const Expr expanded = layer(sketch, x, wide);
    const Window window = sketch.dice.one_in(2) ? Window::square(3, 1, 1) : any_window(sketch);
    const Expr mixed = sketch.dice.one_in(4) ? pooled(sketch, expanded) : layer(sketch, expanded, wide, window, wide);
    const Expr y = sketch.rounded(convolved(sketch, mixed, x.size(1)));
    x = y.shape() == x.shape() ? sketch.sum(x, y) : y;
  }
  return x;
}

Expr stem(Sketch& sketch, Expr /*x*/) {
  Dice& dice = sketch.dice;
  const auto side = [&](int64_t longest) { return sketch.capped(dice.between(4, longest)); };
  const int64_t channels = dice.one_in(4) ? dice.between(1, 5) : 3;
  const Expr x = sketch.variable(dice.one_in(6) ? Shape{1, channels, side(8), side(270)}
                                                : Shape{sketch.batch(), channels, side(30), side(30)});
  const int64_t size = dice.pick({3, 3, 5, 7, 7});
  const Window window = sketch.misses()
                            ? any_window(sketch)
                            : Window::square(size, dice.pick({1, 2, 2, 2}), dice.pick<int64_t>({0, size / 2}));
  Expr y = convolved(sketch, x, whole_vectors(sketch), window);
  y = sketch.misses() ? finished(sketch, y, 1) : dice.one_in(2) ? y.apply(Function::Relu) : activated(sketch, y);
  if (dice.one_in(5)) return sketch.rounded(y);
  ops::Pool pool{.window = Window::square(dice.pick({2, 3, 3, 3}), 2, dice.pick({0, 1})), .ceil = dice.one_in(4)};
  if (sketch.misses()) pool.window = any_window(sketch);
  if (sketch.misses(16)) pool.kind = ops::Pool::Kind::Average;
  return sketch.rounded(build::make(pool, {dice.one_in(2) ? sketch.rounded(y) : y}));
}

Expr squeeze_excite(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  if (x.size(1) % 8 != 0 && !sketch.misses()) x = convolved(sketch, x, round_up(sketch.channels(), 8));
  const auto kind = sketch.misses(16) ? ops::Reduce::Kind::Max : ops::Reduce::Kind::Mean;
  const Expr source = sketch.misses(16) ? x + sketch.partner(x) : x;
  const Expr mean = source.reduce(kind, {2, 3});
  const bool by_products = dice.one_in(2);
  const auto dense = [&](Expr y, int64_t outputs) {
    y = by_products ? projected(sketch, y, outputs) + sketch.fixed(y, {outputs}) : convolved(sketch, y, outputs);
    if (dice.one_in(4)) y = y * sketch.fixed(y, {outputs}).along(1, y.rank());
    return sketch.misses() ? finished(sketch, y, 1) : y;
  };
  const int64_t hidden = sketch.capped(dice.pick({1, 3, 4, 6, 8, 20, 64, 130, 257}));
  const Expr units = activated(sketch, dense(by_products ? mean.merge(1, 4) : mean, hidden));
  Expr gates = dense(units, x.size(1));
  gates = dice.one_in(2) ? gates.apply(Function::Sigmoid) : activated(sketch, gates);
  if (sketch.misses(16)) gates = gates.flip(dice.below(2));
  if (sketch.misses(16)) gates = gates.move_axis(0, 1);
  return sketch.product(x, gates.reshape(mean.shape()));
}

/// A classifier's head.
Expr global_mean(Sketch& sketch, Expr x) {
  const auto kind = sketch.misses() ? ops::Reduce::Kind::Sum : ops::Reduce::Kind::Mean;
  const Shape axes = sketch.misses() ? Shape{sketch.dice.between(1, 2), 3} : Shape{2, 3};
  const Expr mean = sketch.rounded(sketch.rounded(x).reduce(kind, axes));
  return sketch.dice.one_in(2) ? mean : finished(sketch, projected(sketch, mean.merge(1, 4), sketch.channels()), 1);
}

/// A scaled branch with far more weights than results.
Expr heavy_branch(Sketch& sketch, Expr /*x*/) {
  const int64_t width = sketch.capped(sketch.dice.pick({512, 520}));
  const Expr x = sketch.variable({1, width, 1, sketch.dice.between(1, 2)});
  Expr y = convolved(sketch, x, width) * sketch.fixed(x, {width, 1, 1});
  if (sketch.dice.one_in(2)) y = activated(sketch, y);
  return sketch.dice.one_in(2) ? activated(sketch, x + y) : x + y;
}

/// Scores are inputs, objectness is a power of two and nothing is suppressed, so that no rounding can change the order.
Expr detections(Sketch& sketch, Expr /*x*/) {
  Dice& dice = sketch.dice;
  const int64_t batch = sketch.batch();
  const int64_t classes = dice.between(1, 9);
  std::vector<Expr> levels;
  for (int left = int(dice.between(1, 3)); left > 0; --left) {
    const Shape shape{batch, sketch.channels(), 5 + classes};
    const Tensor rows = sketch.random({DType::F32, shape}, -1, 1);
    for (int64_t box = 0; box < shape[0] * shape[1]; ++box) rows.set_real(box * shape[2] + 4, std::exp2(-(box % 3)));
    levels.emplace_back(sketch.graph, sketch.input(rows, Memory::RowMajor));
  }
  const auto columns = [&](int64_t start, int64_t count) {
    if (sketch.misses()) std::ranges::reverse(levels);
    const Expr rows = build::concat(levels, 1);
    return (sketch.misses() ? rows.flip(1) : rows).slice(2, start, count);
  };
  const Expr numbers = columns(0, 4);
  const Expr priors = sketch.fixed(numbers, {numbers.size(1), ops::kPriorColumns}, 0, 1);
  const Expr frames = sketch.fixed(numbers, {batch, sizeof(ops::Frame) / sizeof(float)}, 0.5, 1);
  const ops::DecodeBoxes decode{ops::DecodeBoxes::Size(dice.below(4)), dice.one_in(2)};
  const Expr boxes = build::make(decode, {numbers, priors, frames});
  if (sketch.misses()) sketch.keep(boxes);
  const Values operands{boxes.value(), columns(5, classes).value(),
                        dice.one_in(2) ? columns(4, 1).split(2, {}).value() : Value{}};
  const ops::SelectBoxes select{.capacity = dice.between(1, 300), .overlap = 1, .best_class_only = dice.one_in(2)};
  for (const Value output : sketch.graph.add_many(select, operands)) sketch.keep({sketch.graph, output});
  return {};
}

}  // namespace

Motifs block_motifs() {
  using enum Motif::Takes;
  return {{Picture, 4, siblings},     {Picture, 5, projected_block}, {Picture, 5, inverted_residuals},
          {Nothing, 8, stem},         {Picture, 4, squeeze_excite},  {Picture, 3, global_mean},
          {Nothing, 1, heavy_branch}, {Nothing, 1, detections}};
}

}  // namespace convlite::test
