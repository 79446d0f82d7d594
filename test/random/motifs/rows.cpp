// Products, norms and the other operators that work along one axis.
#include "motifs/motifs.hpp"
#include "ops/indexing.hpp"
#include "ops/norm.hpp"

namespace convlite::test {
namespace {

using Function = ops::Function::Kind;
using Reduction = ops::Reduce::Kind;

int any_axis(Sketch& sketch, Expr x) {
  require(x.rank() > 0, "a number has no axes");
  return sketch.dice.one_in(2) ? x.rank() - 1 : sketch.dice.below(x.rank());
}

/// Views may stand before the product, and between it and its epilogue.
Expr dense_layer(Sketch& sketch, Expr x) {
  if (sketch.dice.one_in(2)) x = x.move_axis(any_axis(sketch, x), sketch.dice.one_in(2) ? -1 : 0);
  Expr y = projected(sketch, x, sketch.dice.one_in(3) ? x.size(-1) : sketch.channels());
  if (sketch.dice.one_in(2)) return finished(sketch, y, -1);
  for (int left = sketch.dice.pick({1, 1, 2, 3, 5}); left > 0; --left) y = rearranged(sketch, y);
  return finished(sketch, y, any_axis(sketch, y));
}

/// An epilogue on the far side of views.
Expr convolution_then_views(Sketch& sketch, Expr x) {
  Expr y = convolved(sketch, x, sketch.channels()).move_axis(1, -1);
  if (sketch.dice.one_in(2)) y = y.merge(1, 3);
  y = finished(sketch, y, -1);
  return sketch.dice.one_in(2) ? finished(sketch, rearranged(sketch, y), -1) : y;
}

/// A number that the passes move past a product, if it is not extreme.
Expr scaled(Sketch& sketch, Expr x, double factor) {
  return sketch.dice.one_in(2) ? x / (1 / factor) : sketch.product(x, factor);
}

Expr product_of_variables(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  require(x.rank() >= 2, "it is no matrix");
  const int last = x.rank() - 1;
  Shape shape = x.shape().with(last - 1, x.size(last)).with(last, sketch.channels());
  if (dice.one_in(3)) shape = shape.sub(int(dice.between(0, last - 1)), x.rank());
  Expr other = dice.one_in(4)   ? x.move_axis(last, last - 1)
               : dice.one_in(4) ? sketch.fixed(x, shape)
                                : sketch.variable(shape, x.dtype());
  sketch.afford(4 * x.count() * other.size(-1));
  const double factor = dice.pick({1.0, 1.0, -2.0, 16.0}) / std::sqrt(double(x.size(last) + 1));
  if (dice.one_in(2)) other = scaled(sketch, other, dice.real(0.5, 1));
  return finished(sketch, build::matmul(scaled(sketch, x, factor), other), -1);
}

Expr attention(Sketch& sketch, Expr /*x*/) {
  Dice& dice = sketch.dice;
  const auto tokens = [&] { return dice.one_in(2) ? sketch.side() : sketch.channels(); };
  const Shape shape{sketch.batch(), dice.between(1, 2), tokens(), sketch.channels()};
  const bool is_cross = dice.one_in(3);
  const Shape other = is_cross ? shape.with(2, tokens()) : shape;
  sketch.afford(4 * shape.count() * other[2]);
  std::array<Expr, 3> parts;
  if (is_cross) {
    parts = {sketch.variable(shape), sketch.variable(other), sketch.variable(other.with(3, sketch.channels()))};
  } else {
    const Expr all = sketch.variable({shape[0], shape[2], 3, shape[1], shape[3]}).transpose({2, 0, 3, 1, 4});
    parts = {all.at(0, 0), all.at(0, 1), all.at(0, 2)};
  }
  const auto& [queries, keys, values] = parts;
  const double factor = (sketch.misses() ? -0.5 : 0.5) / std::sqrt(double(shape[3] + 1));
  Expr scores = dice.one_in(2) ? scaled(sketch, build::matmul(queries, keys.move_axis(2, 3)), factor)
                               : build::matmul(scaled(sketch, queries, factor), keys.move_axis(2, 3));
  if (sketch.misses()) scores = finished(sketch, scores, -1);
  if (dice.one_in(3)) scores = sketch.sum(scores, sketch.partner(scores));
  if (dice.one_in(4)) {
    const Tensor mask = sketch.random({sketch.dtype, {shape[2], other[2]}}, -1, 1);
    for_each_index(mask.shape, [&](const Shape& at) {
      if (at[1] < std::min(at[0], other[2] - 1)) mask.set_real(at, -INFINITY);
    });
    scores = sketch.sum(scores, sketch.fixed(mask));
  }
  const ops::Softmax softmax{sketch.misses(16) ? 2 : 3, sketch.misses(16) ? 2.0F : 1.0F, sketch.misses(32)};
  const Expr y = build::matmul(build::make(softmax, {scores}), values);
  return sketch.misses() ? finished(sketch, y, -1) : dice.one_in(2) ? y.move_axis(1, 2).merge(2, 4) : y;
}

Expr written_norm(Sketch& sketch, Expr x, int axis) {
  Dice& dice = sketch.dice;
  const auto mean = [&](Expr y) {
    return y.reduce(sketch.misses(24) ? Reduction::Max : Reduction::Mean,
                    {sketch.misses(6) ? sketch.dice.below(x.rank()) : axis});
  };
  const Expr centred = dice.one_in(3) ? x : x - mean(x);
  const Expr variance = mean(sketch.misses(16) ? x * x : centred * centred);
  const Expr epsilon = sketch.fixed(x, sketch.misses() ? variance.shape() : Shape{}, 0.001, 0.1);
  const Expr deviation = sketch.sum(variance, epsilon).apply(Function::Sqrt);
  if (dice.one_in(2)) return centred / deviation;
  return sketch.product(centred, dice.one_in(2) ? deviation.apply(Function::Reciprocal) : sketch.nearly(1) / deviation);
}

Expr norm(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  const int axis = any_axis(sketch, x);
  if (dice.one_in(2)) return finished(sketch, written_norm(sketch, x, axis), axis);
  const auto vector = [&] { return dice.one_in(2) ? sketch.fixed(x, {x.size(axis)}) : Expr{}; };
  const Expr rows = x.move_axis(axis, -1);
  const ops::LayerNorm op{dice.pick({1e-5F, 0.01F}), !dice.one_in(4)};
  const Expr y = build::make(op, {dice.one_in(3) && x.rank() > 2 ? rows.move_axis(0, 1) : rows, vector(), vector()});
  return dice.one_in(2) ? finished(sketch, y, -1) : finished(sketch, y.move_axis(-1, axis), axis);
}

Expr along_an_axis(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  const int axis = any_axis(sketch, x);
  const double spread = std::sqrt(double(x.size(axis) + 1));
  switch (dice.below(6)) {
    case 0:
    case 1:
      return build::make(ops::Softmax{axis, dice.pick({1.0F, 1.0F, 0.5F}), dice.one_in(3)}, {x});
    case 2:
      return build::make(ops::CumSum{axis}, {x}) / spread;
    case 3:
      return x.take(axis, sketch.fixed(sketch.random({DType::I64, {sketch.side()}}, double(-x.size(axis)),
                                                     double(x.size(axis)))));
    default: {
      using enum Reduction;
      const Expr y = x.reduce(dice.pick({Sum, Mean, Max, Min}), {axis});
      return dice.one_in(2) ? y : x - y;
    }
  }
}

/// Positions that come from a sort or from integer arithmetic, some of them outside the axis.
Expr indexed(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  const int axis = any_axis(sketch, x);
  const auto reach = double(x.size(axis) + 1);
  const auto integers = [&](const Shape& shape, DType dtype) {
    return Expr(sketch.graph, sketch.input(sketch.random({dtype, shape}, -reach, reach), {}));
  };
  const DType dtype = dice.pick({DType::I64, DType::I32});
  Expr positions;
  if (dice.one_in(2)) {
    const ops::TopK best{axis, dice.pick<int64_t>({1, dice.between(0, x.size(axis))}), dice.one_in(2)};
    positions =
        build::make(best, {dice.one_in(2) ? integers(x.shape(), dtype) : sketch.variable(x.shape(), DType::F32)});
  } else {
    using enum ops::Binary::Kind;
    const Shape shape = x.shape().with(axis, sketch.side());
    const Expr other = integers(dice.one_in(2) ? shape : shape.with(dice.below(x.rank()), 1), dtype);
    positions =
        build::binary(dice.pick({Add, Sub, Div, Mod, Min, Max}), integers(shape, dtype), other).cast(DType::I64);
  }
  if (dice.one_in(3)) sketch.keep(positions);
  if (dice.one_in(2)) return build::make(ops::Gather{axis}, {x, positions});
  const ops::Scatter scatter{dice.pick({ops::Scatter::Kind::Replace, ops::Scatter::Kind::Max}), axis};
  return build::make(scatter, {x, positions, sketch.variable(positions.shape(), x.dtype())});
}

}  // namespace

Expr projected(Sketch& sketch, Expr x, int64_t columns) {
  const int64_t terms = x.size(-1);
  sketch.afford(4 * x.count() * columns + 20 * x.shape().with(x.rank() - 1, columns).count());
  const Expr weights = sketch.dice.one_in(2) ? sketch.weights(x, {terms, columns}, 1, terms)
                                             : sketch.weights(x, {columns, terms}, 0, terms).transpose({1, 0});
  return build::matmul(sketch.rounded(x), weights);
}

Motifs row_motifs() {
  using enum Motif::Takes;
  return {{Any, 8, dense_layer},
          {Picture, 3, convolution_then_views},
          {Any, 4, product_of_variables},
          {Nothing, 4, attention},
          {Any, 7, norm},
          {Any, 5, along_an_axis},
          {Any, 2, indexed}};
}

}  // namespace convlite::test
