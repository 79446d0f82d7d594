// Operators whose output size depends on the data.
#include "formats/onnx/operators/table.hpp"
#include "ops/indexing.hpp"
#include "ops/regions.hpp"

namespace convlite::onnx {
namespace {

/// Gives `finish` the positions at which a bool vector is true, and `data`. That waits until their count is known.
Results with_true_positions(Expr mask, Expr data, const std::function<Expr(Expr positions, Expr data)>& finish) {
  const Lowering resume =
      to_lowering([=](const Operands& in) { return finish(make(ops::TopK{0, in[0].integer()}, {in[1]}), in[2]); });
  const bool floats_are_exact = mask.count() <= 1 << 24;  // Their sums have the faster kernels.
  const Expr count = mask.cast(floats_are_exact ? DType::F32 : DType::I64).reduce(Reduction::Sum, {0});
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass): it is no failure, and must pass the handlers of failures.
  if (count.constant() == nullptr) throw Deferral{count.value(), resume, {mask.value(), data.value()}};
  return Expr(mask.graph(), resume(mask.graph(), {count.value(), mask.value(), data.value()})[0]);
}

/// The coordinate on `axis` of each row-major position in `shape`.
Expr coordinate(Expr positions, const Shape& shape, int axis) {
  const Expr index =
      axis + 1 < shape.rank() ? positions / double(shape.sub(axis + 1, shape.rank()).count()) : positions;
  return axis > 0 ? binary(ops::Binary::Kind::Mod, index, double(shape[axis])) : index;
}

Results non_zero(const Operands& in) {
  return with_true_positions(in[0].cast(DType::Bool).flatten(), {}, [shape = in[0].shape()](Expr positions, Expr) {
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
    return with_true_positions(mask, data, [axis](Expr positions, Expr x) { return x.take(axis, positions); });
  };
}

Formula non_max_suppression(NodeSpec& node) {
  return [from_centres = node.flag("center_point_box")](const Operands& in) {
    const auto number = [&](int index, double fallback) {
      return in[index] && in[index].count() > 0 ? in[index].real() : fallback;
    };
    const Expr scores = in[1].with_rank(3, "scores").widened();
    const ops::NonMaxSuppression op{int64_t(std::clamp(number(2, 0), 0.0, double(scores.size(2)))), float(number(3, 0)),
                                    float(number(4, -kInfinity))};
    Expr boxes = in[0].widened();
    if (from_centres) {
      const Expr half = boxes.slice(-1, 2, 2) / 2;
      boxes = build::concat({boxes.slice(-1, 0, 2) - half, boxes.slice(-1, 0, 2) + half}, -1);
    }
    const Expr padded = make(op, {boxes, scores});
    return with_true_positions(at_most(0, padded).flatten(), padded, [](Expr positions, Expr kept) {
      return build::stack({coordinate(positions, kept.shape(), 0), coordinate(positions, kept.shape(), 1),
                           kept.flatten().take(0, positions)},
                          1);
    });
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"Compress", 2, compress},
    {"NonMaxSuppression", 5, non_max_suppression},
    {"NonZero", 1, non_zero},
});

}  // namespace

Rows detection_rows() { return kRows; }

}  // namespace convlite::onnx
