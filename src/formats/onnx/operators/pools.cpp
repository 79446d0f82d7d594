// Pools in any number of dimensions, and the operators that undo a window.
#include "formats/onnx/operators/windows.hpp"
#include "ops/columns.hpp"
#include "ops/indexing.hpp"
#include "ops/quantisation.hpp"
#include "ops/spatial.hpp"

namespace convlite::onnx {
namespace {

using Kind = ops::Pool::Kind;

struct Pooling {
  explicit Pooling(NodeSpec& node)
      : spec(node), ceil(node.flag("ceil_mode") && spec.padding == WindowSpec::Padding::Explicit) {}

  WindowAxes axes(Expr x) const { return spec.over(x, Shape(spec.kernel_shape)); }

  /// Every kind is separable, so other ranks are pooled one axis at a time.
  Expr operator()(Kind kind, Expr x) const {
    const WindowAxes windows = axes(x);
    if (windows.size() == 2) {
      const ops::Window window{windows[0], windows[1]};
      const bool is_global = window.y == ops::WindowAxis{x.size(2), window.y.stride} &&
                             window.x == ops::WindowAxis{x.size(3), window.x.stride};
      if (is_global) return x.reduce(kind == Kind::Max ? Reduction::Max : Reduction::Mean, {2, 3});
      return make(ops::Pool{kind, window, ceil}, {x});
    }
    for (int axis = 2; axis < x.rank(); ++axis) {
      if (windows[axis - 2] == ops::WindowAxis{}) continue;
      const Expr columns = x.merge(axis + 1, x.rank()).merge(1, axis);
      const Expr pooled = make(ops::Pool{kind, {windows[axis - 2], {}}, ceil}, {columns});
      x = pooled.reshape(x.shape().with(axis, pooled.size(2)));
    }
    return x;
  }

  WindowSpec spec;
  bool ceil;
};

/// Each element's position in the whole tensor, with the spatial axes in row-major or column-major order.
Expr flat_positions(Expr x, bool column_major) {
  Shape order = axes_from(0, x.rank());
  if (column_major) std::reverse(order.begin() + 2, order.end());
  return build::iota(x.graph(), x.count()).reshape(x.shape().permuted(order)).transpose(order);
}

/// Going from the last axis to the first finds each window's first maximum in row-major order.
Expr positions_of_maxima(const Pooling& pooling, Expr x, bool column_major) {
  const WindowAxes windows = pooling.axes(x);
  Expr positions = flat_positions(x, column_major);
  x = x.apply(Function::Clip, std::numeric_limits<float>::lowest(), kInfinity);  // Every element beats the padding.
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const ops::WindowAxis& window = windows[axis - 2];
    const int64_t count = window.output_size(x.size(axis), pooling.ceil);
    const Expr taps = window_taps(x, axis, window, count, -kInfinity);
    const Expr best = make(ops::TopK{axis}, {taps});
    x = make(ops::Gather{axis}, {taps, best}).split(axis, {});
    positions = make(ops::Gather{axis}, {window_taps(positions, axis, window, count, -1), best}).split(axis, {});
  }
  return positions;
}

Formula max_pool(NodeSpec& node) {
  const bool column_major = node.flag("storage_order");
  return [=, pooling = Pooling(node), wants_indices = node.output_count > 1](const Operands& in) -> Results {
    const Expr x = is_float(in[0].dtype()) || ops::is_byte(in[0].dtype()) ? in[0] : in[0].cast(DType::F32);
    return {pooling(Kind::Max, x).cast(in[0].dtype()),
            wants_indices
                ? positions_of_maxima(pooling, is_float(x.dtype()) ? x.widened() : x.cast(DType::F32), column_major)
                : Expr{}};
  };
}

Formula average_pool(NodeSpec& node) {
  const Kind kind = node.flag("count_include_pad") ? Kind::AverageWithPadding : Kind::Average;
  return [=, pooling = Pooling(node)](const Operands& in) { return pooling(kind, in[0]); };
}

Formula lp_pool(NodeSpec& node) {
  return [pooling = Pooling(node), p = double(node.integer("p", 2))](const Operands& in) {
    // Padding every window out to its full size makes its sum a multiple of its mean.
    Pooling padded = pooling;
    const WindowAxes axes = pooling.axes(in[0]);
    padded.spec.padding = WindowSpec::Padding::Explicit;
    padded.spec.pads.resize(2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      padded.spec.pads[i] = axes[i].pad_begin;
      const int64_t size = in[0].size(int(i) + 2);
      const int64_t reach = axes[i].source(axes[i].output_size(size, pooling.ceil) - 1, axes[i].size - 1) + 1;
      padded.spec.pads[axes.size() + i] = std::max<int64_t>(reach - size, 0);
    }
    padded.ceil = false;
    const Expr mean = padded(Kind::AverageWithPadding, raised(in[0].widened().apply(Function::Abs), p));
    return raised(mean * double(Shape(pooling.spec.kernel_shape).count()), 1 / p).cast(in[0].dtype());
  };
}

Formula max_unpool(NodeSpec& node) {
  return [spec = WindowSpec(node)](const Operands& in) {
    const WindowAxes axes = spec.over(in[0], Shape(spec.kernel_shape));
    Shape shape = in[0].shape();
    for (size_t i = 0; i < axes.size(); ++i) {
      int64_t& size = shape[int(i) + 2];
      size = (bounded(size) - 1) * axes[i].stride + axes[i].span() - axes[i].pad_begin - axes[i].pad_end;
    }
    if (in[2]) shape = Shape(in[2].integers());
    const Expr zeros = full(in.graph, {in[0].dtype(), {shape.count()}}, 0);
    return make(ops::Scatter{}, {zeros, in[1].flatten(), in[0].flatten()}).reshape(shape);
  };
}

Formula col2im(NodeSpec& node) {
  return [spec = WindowSpec(node)](const Operands& in) {
    const Shape image(in[1].integers());
    const Shape block(in[2].integers());
    const WindowAxes axes = spec.listed(block);
    require(image.rank() == block.rank(), "image_shape ", image, " and block_shape ", block, " differ in length");
    const Expr x = in[0].with_rank(3, "input");
    if (image.rank() == 2) {
      const Shape taps{x.size(0), x.size(1) / block.count(),     block[0],
                       block[1],  axes[0].output_size(image[0]), axes[1].output_size(image[1])};
      return make(ops::Fold{{axes[0], axes[1]}, image[0], image[1]}, {x.split(2, taps.sub(4, 6)).reshape(taps)});
    }
    // Unfolding a picture of positions tells where each column's element belongs. Padding belongs outside.
    Expr targets = build::iota(in.graph, image.count()).reshape(image).unsqueeze(0);
    for (int axis = 1; axis <= image.rank(); ++axis) {
      const ops::WindowAxis& window = axes[axis - 1];
      targets = window_taps(targets, axis, window, window.output_size(image[axis - 1]), double(image.count()));
      targets = targets.move_axis(axis, 1).merge(0, 2);
    }
    const Expr columns = x.split(1, {x.size(1) / block.count(), block.count()}).merge(2, 4);
    const Expr zeros = full(in.graph, {x.dtype(), columns.shape().with(2, image.count())}, 0);
    return make(ops::Scatter{ops::Scatter::Kind::Add, 2}, {zeros, targets.flatten().expand(columns.shape()), columns})
        .split(2, image);
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"AveragePool", 1, average_pool},
    {"Col2Im", 3, col2im},
    {"LpPool", 1, lp_pool},
    {"MaxPool", 1, max_pool},
    {"MaxUnpool", 3, max_unpool},
});

}  // namespace

Rows pool_rows() { return kRows; }

}  // namespace convlite::onnx
