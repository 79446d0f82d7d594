// A random graph in the making, and the pieces that its motifs share.
#pragma once

#include "case.hpp"
#include "graph/expr.hpp"
#include "ops/quantisation.hpp"
#include "ops/window.hpp"
#include "trial.hpp"

namespace convlite::test {

using build::Expr;

/// Its numbers mostly stay near one, so that rounding and the grids of a quantised graph suit them.
class Sketch final : public Maker {
 public:
  /// No size that it picks exceeds `largest`.
  Sketch(Trial& trial, DType type, bool quantised, int64_t largest, uint64_t seed);

  /// The caller's memory is laid out at random, whatever is asked for.
  Value input(const Tensor& values, Memory memory) override;

  // Sizes around the edges of vectors and tiles, with ones and a few zeros.
  int64_t batch();
  int64_t channels();
  int64_t side();
  int64_t capped(int64_t size) const { return std::min(size, largest_); }
  /// [N, C, H, W], of `channel_count` or else of any.
  Shape picture_shape(std::optional<int64_t> channel_count = {});

  Expr variable(const Shape& shape, std::optional<DType> type = {});
  Expr fixed(const Tensor& tensor) { return build::constant(graph, tensor); }
  /// A constant of the type of `like`.
  Expr fixed(Expr like, const Shape& shape, double low = -1, double high = 1);
  /// Any float so far that `suits`, the insides of motifs too, or else nothing. A GPU has few kernels for float64, so
  /// those are left out.
  Expr earlier(const std::function<bool(Expr)>& suits);
  /// A second operand that broadcasts to `x`: an earlier value, an input or a constant.
  Expr partner(Expr x);
  /// Makes `x` an output, unless a later motif uses it.
  void keep(Expr x) { kept.push_back(x); }

  /// Whether to depart from a pattern here, so that it must not be fused, or not in the usual way. It does so once
  /// in `odds`, if half of all motifs are strict.
  bool misses(int odds = 8) { return dice.one_in(odds / 2) && !is_strict; }
  /// A pattern's number, or seldom one that is a little off.
  double nearly(double number) { return misses(16) ? number * 1.03 : number; }
  // In either order.
  Expr sum(build::Term a, build::Term b) { return dice.one_in(2) ? a + b : b + a; }
  Expr product(build::Term a, build::Term b) { return dice.one_in(2) ? a * b : b * a; }

  /// One of the graph's few grids, so that tensors often share one.
  ops::Quantisation grid() { return grids_[dice.below(std::ssize(grids_))]; }
  /// In a quantised graph, mostly `x` quantised and dequantised. Otherwise `x`.
  Expr rounded(Expr x, std::optional<ops::Quantisation> onto = {});
  /// For sums of `terms` products with `x`. In a quantised graph they are mostly bytes, with scales along `axis`.
  Expr weights(Expr x, const Shape& shape, int axis, int64_t terms);
  /// Refuses a layer that the reference would take long over.
  void afford(int64_t multiplies) const;
  int64_t most_elements() const { return 40'000 * room_; }

  Dice dice;
  bool is_strict = false;  ///< No pattern is missed on purpose. Long ones would otherwise seldom be whole.
  std::vector<Expr> kept;
  const bool is_quantised;

 private:
  Expr byte_weights(const Shape& shape, int axis, double bound);

  Trial& trial_;
  int64_t largest_;
  int64_t room_;  // Now and then a graph is large enough for several threads, or for many tiles.
  std::vector<ops::Quantisation> grids_;
};

}  // namespace convlite::test
