// Operators whose output size depends on the data.
#include "formats/onnx/operators/table.hpp"
#include "ops/indexing.hpp"
#include "ops/regions.hpp"

namespace convlite::onnx {
namespace {

/// Gives `finish` the positions at which a bool vector is true, and `kept`. That waits until their count is known.
Results with_true_positions(Expr mask, const std::vector<Expr>& kept,
                            const std::function<Results(Expr positions, std::span<const Expr> kept)>& finish) {
  const Formula resume = [=](const Operands& in) {
    const std::vector<Expr> all = in.all();
    return finish(make(ops::TopK{0, in[0].integer()}, {in[1]}), std::span(all).subspan(2));
  };
  const bool floats_are_exact = mask.count() <= 1 << 24;  // Their sums have the faster kernels.
  const Expr count = mask.cast(floats_are_exact ? DType::F32 : DType::I64).reduce(Reduction::Sum, {0});
  Values values{mask.value()};
  for (const Expr each : kept) values.push_back(each.value());
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass): it is no failure, and must pass the handlers of failures.
  if (count.constant() == nullptr) throw Deferral{count.value(), to_lowering(resume), values};
  values.insert(values.begin(), count.value());
  return resume({mask.graph(), values});
}

/// The coordinate on `axis` of each row-major position in `shape`.
Expr coordinate(Expr positions, const Shape& shape, int axis) {
  const Expr index =
      axis + 1 < shape.rank() ? positions / double(shape.sub(axis + 1, shape.rank()).count()) : positions;
  return axis > 0 ? binary(ops::Binary::Kind::Mod, index, double(shape[axis])) : index;
}

Results non_zero(const Operands& in) {
  return with_true_positions(in[0].cast(DType::Bool).flatten(), {}, [shape = in[0].shape()](Expr positions, auto) {
    if (shape.rank() == 0) return positions.unsqueeze(0).slice(0, 0, 0);
    std::vector<Expr> rows;
    for (int axis = 0; axis < shape.rank(); ++axis) rows.push_back(coordinate(positions, shape, axis));
    return stack(rows, 0);
  });
}

Formula compress(NodeSpec& node) {
  return [flattens = !node.has("axis"), axis = node.integer("axis", 0)](const Operands& in) {
    const Expr data = flattens ? in[0].flatten() : in[0];
    const Expr mask = in[1].with_rank(1, "condition").slice(0, 0, std::min(in[1].count(), data.size(axis)));
    return with_true_positions(mask, {data}, [axis](Expr positions, auto x) { return x[0].take(axis, positions); });
  };
}

Formula non_max_suppression(NodeSpec& node) {
  return [from_centres = node.flag("center_point_box")](const Operands& in) {
    const auto number = [&](int index, double fallback) {
      return in[index] && in[index].count() > 0 ? in[index].real() : fallback;
    };
    const Expr scores = in[1].with_rank(3, "scores").widened();
    const int64_t most = in[2] && in[2].count() > 0 ? in[2].integer() : 0;
    const ops::NonMaxSuppression op{std::clamp<int64_t>(most, 0, scores.size(2)), float(number(3, 0)),
                                    float(number(4, -kInfinity))};
    Expr boxes = in[0].widened();
    if (from_centres) {
      const Expr half = boxes.slice(-1, 2, 2) / 2;
      boxes = build::concat({boxes.slice(-1, 0, 2) - half, boxes.slice(-1, 0, 2) + half}, -1);
    }
    const Expr padded = make(op, {boxes, scores});
    return with_true_positions(at_most(0, padded).flatten(), {padded}, [](Expr positions, auto lists) {
      const Expr kept = lists[0];
      return build::stack({coordinate(positions, kept.shape(), 0), coordinate(positions, kept.shape(), 1),
                           kept.flatten().take(0, positions)},
                          1);
    });
  };
}

Expr rising_order(Expr vector) { return make(ops::TopK{0, vector.count(), false}, {vector}); }

/// The vector that has each of `values` at its place, for `places` that are a permutation.
Expr placed(Expr values, Expr places) { return make(ops::Scatter{}, {values, places, values}); }

/// The order of a matrix's rows, as a dictionary's. Equal rows keep theirs.
Expr sort_rows(Expr rows) {
  constexpr int64_t kLongestRow = 4096;
  if (rows.size(1) > kLongestRow) fail(ErrorCode::Unsupported, "a slice is limited to ", kLongestRow, " elements");
  Expr order = build::iota(rows.graph(), rows.size(0));
  for (int64_t column = rows.size(1); column-- > 0;)
    order = order.take(0, rising_order(rows.at(1, column).take(0, order)));
  return order;
}

/// For each row of a matrix, whether it is the first or differs from the one before.
Expr run_starts(Expr rows) {
  const int64_t pairs = std::max<int64_t>(rows.size(0) - 1, 0);
  const int64_t first = rows.size(0) - pairs;
  const Expr unequal = negated(equal(rows.slice(0, 0, pairs), rows.slice(0, first, pairs)));
  return unequal.cast(DType::F32).reduce(Reduction::Sum, {1}).flatten().pad(0, first, 0, 1).cast(DType::Bool);
}

Formula unique(NodeSpec& node) {
  const bool sorted = node.flag("sorted", true);
  return [=, flattens = !node.has("axis"), axis = node.integer("axis", 0)](const Operands& in) {
    const Expr data = flattens ? in[0].flatten() : in[0];
    const Expr rows = data.move_axis(axis, 0).merge(1, data.rank());
    const Expr order = sort_rows(rows);
    const Expr starts = run_starts(rows.take(0, order));
    const Expr runs = placed(make(ops::CumSum{}, {starts.cast(DType::I64)}) - 1, order);
    return with_true_positions(starts, {data, order, runs}, [=](Expr begins, auto kept) -> Results {
      Expr first = kept[1].take(0, begins);
      Expr inverse = kept[2];
      Expr counts = begins.pad(0, 0, 1, double(inverse.count())).slice(0, 1, begins.count()) - begins;
      if (!sorted) {
        const Expr met = rising_order(first);
        first = first.take(0, met);
        inverse = placed(build::iota(met.graph(), met.count()), met).take(0, inverse);
        counts = counts.take(0, met);
      }
      return {kept[0].take(axis, first), first, inverse, counts};
    });
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"Compress", 2, compress},
    {"NonMaxSuppression", 5, non_max_suppression},
    {"NonZero", 1, non_zero},
    {"Unique", 1, unique},
});

}  // namespace

Rows detection_rows() { return kRows; }

}  // namespace convlite::onnx
