// Operators that combine or rank the elements along axes.
#include "formats/onnx/operators/table.hpp"
#include "ops/indexing.hpp"

namespace convlite::onnx {
namespace {

/// Reduces the axes and keeps them.
using Reducer = Expr (*)(Expr x, const Shape& axes);

/// In a type that can take roots and logarithms, and hold sums of squares.
Expr as_wide_real(Expr x) { return is_float(x.dtype()) ? x.widened() : x.cast(DType::F64); }

template <Reduction kKind>
Expr simple(Expr x, const Shape& axes) {
  return x.reduce(kKind, axes);
}

Expr mean(Expr x, const Shape& axes) {
  if (is_float(x.dtype())) return x.reduce(Reduction::Mean, axes);
  return x.reduce(Reduction::Sum, axes) / double(x.shape().permuted(axes).count());  // Rounded only once.
}

Expr l1(Expr x, const Shape& axes) { return x.apply(Function::Abs).reduce(Reduction::Sum, axes); }

Expr sum_square(Expr x, const Shape& axes) {
  const Expr wide = x.widened();
  return (wide * wide).reduce(Reduction::Sum, axes);
}

Expr l2(Expr x, const Shape& axes) { return sum_square(as_wide_real(x), axes).apply(Function::Sqrt); }

Expr log_sum(Expr x, const Shape& axes) { return as_wide_real(x).reduce(Reduction::Sum, axes).apply(Function::Log); }

Expr log_sum_exp(Expr x, const Shape& axes) {
  x = as_wide_real(x);
  const Expr largest = x.reduce(Reduction::Max, axes);
  const Expr shift = select(less(largest.apply(Function::Abs), kInfinity), largest, 0);
  return log_sum((x - shift).apply(Function::Exp), axes) + shift;
}

Formula reduce_with(NodeSpec& node, Reducer reducer) {
  const Integers listed = node.integers("axes");
  const bool keep = node.flag("keepdims", true);
  const bool empty_means_none = node.flag("noop_with_empty_axes");
  return [=](const Operands& in) {
    const Expr x = in[0];
    Shape axes = x.axes(in.integers_or(1, listed));
    if (axes.rank() == 0 && !empty_means_none) axes = axes_from(0, x.rank());
    Shape shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool reduced = std::ranges::count(axes, axis) > 0;
      if (keep || !reduced) shape.push_back(reduced ? 1 : x.size(axis));
    }
    return reducer(x, axes).cast(x.dtype()).reshape(shape);
  };
}

template <Reducer kReducer>
Formula reduce(NodeSpec& node) {
  return reduce_with(node, kReducer);
}

template <Reducer kReducer>
Results global_pool(const Operands& in) {
  return kReducer(in[0], axes_from(2, in[0].rank()));
}

Formula global_lp_pool(NodeSpec& node) {
  return [p = double(node.integer("p", 2))](const Operands& in) {
    const Expr powers = raised(in[0].widened().apply(Function::Abs), p);
    return raised(powers.reduce(Reduction::Sum, axes_from(2, in[0].rank())), 1 / p).cast(in[0].dtype());
  };
}

template <bool kLargest>
Formula arg_extreme(NodeSpec& node) {
  const int64_t axis = node.integer("axis", 0);
  const bool keep = node.flag("keepdims", true);
  const bool last = node.flag("select_last_index");
  return [=](const Operands& in) {
    Expr index = make(ops::TopK{in[0].axis(axis), 1, kLargest}, {last ? in[0].flip(axis) : in[0]});
    if (last) index = double(in[0].size(axis) - 1) - index;
    return keep ? index : index.split(axis, {});
  };
}

Formula top_k(NodeSpec& node) {
  node.ignore({"sorted"});
  const int64_t axis = node.integer("axis", -1);
  const bool largest = node.flag("largest", true);
  const std::optional<int64_t> k = node.opset < 10 ? std::optional(node.integer("k")) : std::nullopt;
  return [=](const Operands& in) -> Results {
    const Expr indices = make(ops::TopK{in[0].axis(axis), k ? *k : in[1].integer(), largest}, {in[0]});
    return {make(ops::Gather{in[0].axis(axis)}, {in[0], indices}), indices};
  };
}

/// Each round doubles the number of factors that an element holds.
Expr running_product(Expr x, int axis) {
  for (int64_t held = 1; held < x.size(axis); held *= 2) x = x * x.pad(axis, held, -held, 1);
  return x;
}

template <bool kProduct>
Formula cumulative(NodeSpec& node) {
  const bool exclusive = node.flag("exclusive");
  const bool reverse = node.flag("reverse");
  return [=](const Operands& in) {
    const int axis = in[0].axis(in[1].integer());
    const Expr x = reverse ? in[0].flip(axis) : in[0];
    Expr y = kProduct ? running_product(x.widened(), axis).cast(x.dtype()) : make(ops::CumSum{axis}, {x});
    if (exclusive) y = y.pad(axis, 1, -1, kProduct ? 1 : 0);
    return reverse ? y.flip(axis) : y;
  };
}

/// Before opset 13, these operators treat all axes from `axis` on as one.
Formula along_one_axis(NodeSpec& node, Expr (*apply)(Expr x, int axis)) {
  const bool flattens = node.opset < 13;
  const int64_t number = node.integer("axis", flattens ? 1 : -1);
  return [=](const Operands& in) {
    const int axis = in[0].axis(number);
    return apply(flattens ? in[0].merge(axis, in[0].rank()) : in[0], axis).reshape(in[0].shape());
  };
}

template <bool kLogarithm>
Formula softmax(NodeSpec& node) {
  return along_one_axis(node, [](Expr x, int axis) { return make(ops::Softmax{axis, 1, kLogarithm}, {x}); });
}

Formula hardmax(NodeSpec& node) {
  return along_one_axis(node, [](Expr x, int axis) {
    return equal(make(ops::TopK{axis}, {x}), positions_along(x, axis)).cast(x.dtype());
  });
}

constexpr auto kRows = std::to_array<Row>({
    {"ArgMax", 1, arg_extreme<true>},
    {"ArgMin", 1, arg_extreme<false>},
    {"CumProd", 2, cumulative<true>},
    {"CumSum", 2, cumulative<false>},
    {"GlobalAveragePool", 1, global_pool<mean>},
    {"GlobalLpPool", 1, global_lp_pool},
    {"GlobalMaxPool", 1, global_pool<simple<Reduction::Max>>},
    {"Hardmax", 1, hardmax},
    {"LogSoftmax", 1, softmax<true>},
    {"ReduceL1", 2, reduce<l1>},
    {"ReduceL2", 2, reduce<l2>},
    {"ReduceLogSum", 2, reduce<log_sum>},
    {"ReduceLogSumExp", 2, reduce<log_sum_exp>},
    {"ReduceMax", 2, reduce<simple<Reduction::Max>>},
    {"ReduceMean", 2, reduce<mean>},
    {"ReduceMin", 2, reduce<simple<Reduction::Min>>},
    {"ReduceProd", 2, reduce<simple<Reduction::Product>>},
    {"ReduceSum", 2, reduce<simple<Reduction::Sum>>},
    {"ReduceSumSquare", 2, reduce<sum_square>},
    {"Softmax", 1, softmax<false>},
    {"TopK", 2, top_k},
});

}  // namespace

Rows reduction_rows() { return kRows; }

}  // namespace convlite::onnx
