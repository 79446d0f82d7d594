// Operators that make tensors from attributes, shapes and positions.
#include <cmath>

#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {
namespace {

Formula constant(NodeSpec& node) {
  return [value = constant_value(node)](const Operands& in) { return build::constant(in.graph, value); };
}

Formula constant_of_shape(NodeSpec& node) {
  const Tensor value = node.has("value") ? node.tensor("value") : Tensor::from_integers({DType::F32, {}}, Integers{0});
  return
      [=](const Operands& in) { return build::constant(in.graph, value).reshape({}).expand(Shape(in[0].integers())); };
}

Formula shape(NodeSpec& node) {
  const int64_t start = node.integer("start", 0);
  const int64_t end = node.integer("end", kMaxRank);
  return [=](const Operands& in) {
    const int rank = in[0].rank();
    const auto clamped = [&](int64_t axis) { return int(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank)); };
    return build::integers(in.graph, in[0].shape().sub(clamped(start), std::max(clamped(start), clamped(end))));
  };
}

Results size(const Operands& in) { return build::integers(in.graph, Integers{in[0].count()}).reshape({}); }

Formula range(NodeSpec& node) {
  node.ignore({"stash_type"});
  return [](const Operands& in) {
    const DType dtype = in[0].dtype();
    const double start = in[0].real();
    const double length = in[1].real() - start;
    double steps = length / in[2].real();
    if (dtype == DType::F32) steps = float(steps);
    require(std::isfinite(steps), "a range of ", length, " in steps of ", in[2].real(), " has no end");
    const Expr index = build::iota(in.graph, int64_t(std::clamp(std::ceil(steps), 0.0, 0x1p62)));
    const DType wide = is_float(dtype) ? DType::F64 : DType::I64;
    return (index.cast(wide) * in[2].reshape({}).cast(wide) + in[0].reshape({}).cast(wide)).cast(dtype);
  };
}

/// Each element's column minus its row.
Expr diagonal_numbers(Expr x) { return positions_along(x, -1) - positions_along(x, -2); }

Formula eye_like(NodeSpec& node) {
  const std::optional<DType> dtype = node.dtype("dtype");
  const auto k = double(node.integer("k", 0));
  return [=](const Operands& in) {
    return equal(diagonal_numbers(in[0].with_rank(2, "input")), k).cast(dtype.value_or(in[0].dtype()));
  };
}

Formula trilu(NodeSpec& node) {
  return [upper = node.flag("upper", true)](const Operands& in) {
    const build::Term k = in[1] ? build::Term(in[1].reshape({})) : build::Term(0);
    const Expr diagonals = diagonal_numbers(in[0]);
    return select(upper ? at_most(k, diagonals) : at_most(diagonals, k), in[0], 0);
  };
}

Formula one_hot(NodeSpec& node) {
  const int64_t axis = node.integer("axis", -1);
  return [=, wraps = node.opset >= 11](const Operands& in) {
    const int64_t depth = in[1].integer();
    Expr indices = in[0].cast(DType::I64).unsqueeze(axis);
    if (wraps) indices = select(less(indices, 0), indices + double(depth), indices);
    const Expr classes = build::iota(in.graph, depth).along(indices.axis(axis), indices.rank());
    const Expr values = in[2].reshape({2});
    return select(equal(indices, classes), values.at(0, 1), values.at(0, 0));
  };
}

Formula affine_grid(NodeSpec& node) {
  return [align_corners = node.flag("align_corners")](const Operands& in) {
    const Shape image(in[1].integers());
    require(image.rank() == 4 || image.rank() == 5, "size ", image, " must have 4 or 5 entries");
    const Shape space = image.sub(2, image.rank());
    const Expr theta = in[0].with_rank(3, "theta").widened();
    // Sums of products rather than a matrix product, which reduced precision would narrow.
    const auto coefficient = [&](int column) {
      return theta.at(2, column).split(0, Shape::filled(space.rank() + 1, 1).with(0, image[0]));
    };
    Expr grid = coefficient(space.rank());
    for (int axis = 0; axis < space.rank(); ++axis) {
      const auto length = double(space[axis]);
      const Expr index = build::iota(in.graph, space[axis]).cast(DType::F64).along(axis + 1, image.rank());
      const Expr position = align_corners ? index * 2 / std::max(length - 1, 1.0) - 1 : (index * 2 + 1) / length - 1;
      grid = grid + position.cast(theta.dtype()) * coefficient(space.rank() - 1 - axis);
    }
    return grid.cast(in[0].dtype());
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"AffineGrid", 2, affine_grid},
    {"Constant", 0, constant},
    {"ConstantOfShape", 1, constant_of_shape},
    {"EyeLike", 1, eye_like},
    {"OneHot", 3, one_hot},
    {"Range", 3, range},
    {"Shape", 1, shape},
    {"Size", 1, size},
    {"Trilu", 2, trilu},
});

}  // namespace

Tensor constant_value(NodeSpec& node) {
  if (node.has("value_int")) return Tensor::from_integers({DType::I64, {}}, Integers{node.integer("value_int")});
  if (node.has("value_float")) return Tensor::from_reals({DType::F32, {}}, std::array{node.real("value_float")});
  if (node.has("value_ints")) {
    const Integers values = node.integers("value_ints");
    return Tensor::from_integers({DType::I64, {int64_t(values.size())}}, values);
  }
  if (node.has("value_floats")) {
    const std::vector<double> values = node.reals("value_floats");
    return Tensor::from_reals({DType::F32, {int64_t(values.size())}}, values);
  }
  if (!node.has("value")) node.refuse_unread();
  return node.tensor("value");
}

Rows generator_rows() { return kRows; }

}  // namespace convlite::onnx
