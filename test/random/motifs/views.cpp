// Views and concatenations, which the planner turns into strides.
#include "motifs/motifs.hpp"

namespace convlite::test {
namespace {

Expr sliced(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  require(x.rank() > 0, "a number has no axes");
  const int axis = dice.one_in(2) ? std::min(1, x.rank() - 1) : dice.below(x.rank());
  const int64_t size = x.size(axis);
  if (size == 0 || dice.one_in(12)) return x.slice(axis, 0, 0);
  const int64_t start = dice.pick<int64_t>({0, size / 2, dice.below(size), dice.below(size) / 8 * 8});
  const int64_t step = dice.pick({1, 1, 1, 1, 2, 3, -1, -2});
  const int64_t most = step > 0 ? ceil_div(size - start, step) : start / -step + 1;
  return x.slice(axis, start, dice.pick({most, dice.between(1, most)}), step);
}

Expr broadcast(Sketch& sketch, Expr x) {
  if (x.rank() > 0 && sketch.dice.one_in(2)) x = x.slice(sketch.dice.below(x.rank()), 0, 1);
  Shape shape = x.shape();
  for (int64_t& size : shape) size = size == 1 ? sketch.dice.between(1, 4) : size;
  return x.expand(shape);
}

Expr views(Sketch& sketch, Expr x) {
  for (int left = sketch.dice.pick({1, 1, 2, 3}); left > 0; --left)
    x = sketch.dice.pick({rearranged, rearranged, rearranged, sliced, sliced, broadcast})(sketch, x);
  return x;
}

/// Another part for a concatenation with `x`.
Expr any_part(Sketch& sketch, Expr x, int axis) {
  Dice& dice = sketch.dice;
  const Shape shape = x.shape().with(axis, dice.one_in(10) ? 0 : axis == 1 ? sketch.channels() : dice.between(1, 4));
  const Expr found = sketch.earlier([&](Expr other) {
    return other.dtype() == x.dtype() && other.rank() == x.rank() && other.shape().with(axis, shape[axis]) == shape;
  });
  const int kind = dice.below(8);
  if (kind < 2 && found) return found;
  if (kind < 5 && x.rank() == 4 && axis == 1) return finished(sketch, convolved(sketch, x, shape[1]), 1);
  if (kind < 6) return activated(sketch, x);
  if (kind < 7) return sketch.rounded(sketch.variable(shape, x.dtype()));
  return dice.one_in(2) ? sketch.fixed(x, shape) : sketch.fixed(x, {}).filled(0).expand(shape);
}

Expr concatenation(Sketch& sketch, Expr x) {
  require(x.rank() > 0, "a number has no axes");
  const int axis = sketch.dice.one_in(2) ? std::min(1, x.rank() - 1) : sketch.dice.below(x.rank());
  std::vector<Expr> parts{x};
  for (int left = int(sketch.dice.between(1, 3)); left > 0; --left) {
    const Expr part = any_part(sketch, x, axis);
    parts.insert(parts.begin() + sketch.dice.between(0, std::ssize(parts)), part);
  }
  const Expr joined = build::concat(parts, axis);
  if (sketch.misses()) sketch.keep(build::concat({parts[0], parts[1]}, sketch.misses() ? 0 : axis));
  return sketch.rounded(joined);
}

Expr dense_block(Sketch& sketch, Expr x) {
  std::vector<Expr> features{x};
  const int64_t growth = sketch.dice.pick({1, 4, 5, 8, 16});
  for (int left = int(sketch.dice.between(2, 3)); left > 0; --left) {
    features.push_back(sketch.rounded(convolved(sketch, activated(sketch, build::concat(features, 1)), growth)));
    if (sketch.misses()) std::swap(features.front(), features.back());
  }
  return build::concat(features, 1);
}

Expr channel_shuffle(Sketch& sketch, Expr x) {
  const int64_t groups = sketch.dice.divisor_of(x.size(1));
  return x.split(1, {groups, x.size(1) / groups}).move_axis(1, 2).merge(1, 3);
}

}  // namespace

Expr rearranged(Sketch& sketch, Expr x) {
  Dice& dice = sketch.dice;
  if (x.rank() == 0) return x.unsqueeze(0);
  const int axis = dice.below(x.rank());
  switch (dice.below(7)) {
    case 0:
    case 1:
      return x.transpose(dice.order(x.rank()));
    case 2:
      return x.move_axis(axis, dice.below(x.rank()));
    case 3:
      return x.merge(axis, int(dice.between(axis, x.rank())));
    case 4: {
      const int64_t first = dice.divisor_of(x.count());
      const int64_t second = dice.divisor_of(x.count() / first);
      return x.reshape({x.count() / first / second, second, first});
    }
    default: {
      const int64_t parts = dice.divisor_of(x.size(axis));
      return x.split(axis, {parts, x.size(axis) / parts});
    }
  }
}

Motifs view_motifs() {
  using enum Motif::Takes;
  return {{Any, 14, views}, {Any, 9, concatenation}, {Picture, 2, dense_block}, {Picture, 2, channel_shuffle}};
}

}  // namespace convlite::test
