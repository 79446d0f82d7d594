// Operators that rearrange, cut, join and pad tensors.
#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {
namespace {

Formula reshape(NodeSpec& node) {
  return [zero_copies = !node.flag("allowzero")](const Operands& in) {
    Shape shape(in[1].integers());
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 0 && zero_copies) shape[axis] = in[0].size(axis);
    }
    if (const int64_t open = std::ranges::find(shape, -1) - shape.begin(); open < shape.rank()) {
      const int64_t rest = shape.with(open, 1).count();
      require(rest > 0 && in[0].count() % rest == 0, "cannot reshape ", in[0].shape(), " to ", shape);
      shape[open] = in[0].count() / rest;
    }
    return in[0].reshape(shape);
  };
}

Formula flatten(NodeSpec& node) {
  return [number = node.integer("axis", 1)](const Operands& in) {
    const Shape& shape = in[0].shape();
    const int axis = number == shape.rank() ? shape.rank() : in[0].axis(number);
    return in[0].reshape({shape.sub(0, axis).count(), shape.sub(axis, shape.rank()).count()});
  };
}

Formula squeeze(NodeSpec& node) {
  return [listed = node.integers("axes")](const Operands& in) {
    const Shape axes = in[0].axes(in.integers_or(1, listed));
    Shape shape;
    for (int axis = 0; axis < in[0].rank(); ++axis) {
      const int64_t size = in[0].size(axis);
      const bool dropped = axes.rank() == 0 ? size == 1 : std::ranges::count(axes, axis) > 0;
      require(!dropped || size == 1, "axis ", axis, " of ", in[0].shape(), " does not have size one");
      if (!dropped) shape.push_back(size);
    }
    return in[0].reshape(shape);
  };
}

Formula unsqueeze(NodeSpec& node) {
  return [listed = node.integers("axes")](const Operands& in) {
    Shape axes(in.integers_or(1, listed));
    for (int64_t& axis : axes) axis = resolve_axis(axis, in[0].rank() + axes.rank());
    std::ranges::sort(axes);
    require(std::ranges::adjacent_find(axes) == axes.end(), "axes ", axes, " name one axis twice");
    Expr y = in[0];
    for (const int64_t axis : axes) y = y.unsqueeze(axis);
    return y;
  };
}

Formula transpose(NodeSpec& node) {
  return [listed = node.integers("perm")](const Operands& in) {
    Shape reversed = axes_from(0, in[0].rank());
    std::ranges::reverse(reversed);
    return in[0].transpose(listed.empty() ? reversed : in[0].axes(listed));
  };
}

Results expand(const Operands& in) { return in[0].expand(broadcast(in[0].shape(), Shape(in[1].integers()))); }

Results tile(const Operands& in) {
  const Shape repeats(in[1].integers());
  Expr y = in[0].with_rank(repeats.rank(), "input");
  for (int axis = 0; axis < repeats.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    y = y.unsqueeze(axis);
    y = y.expand(y.shape().with(axis, repeats[axis])).merge(axis, axis + 2);
  }
  return y;
}

Formula concat(NodeSpec& node) {
  return [axis = node.integer("axis")](const Operands& in) {
    // PyTorch joins an empty vector to a tensor of any shape, and exports it so.
    std::vector<Expr> parts = in.all();
    std::erase_if(parts, [](Expr part) { return part.shape() == Shape{0}; });
    return parts.empty() ? in[0] : build::concat(parts, axis);
  };
}

Formula split(NodeSpec& node) {
  const int64_t axis = node.integer("axis", 0);
  const Integers listed = node.integers("split");
  const int64_t count = node.integer("num_outputs", node.output_count);
  require(count >= node.output_count && count <= 1 << 20, "num_outputs is ", count, ", for ", node.output_count,
          " outputs");
  return [=](const Operands& in) {
    const int64_t total = in[0].size(axis);
    Integers sizes = in.integers_or(1, listed);
    if (sizes.empty()) {
      for (int64_t i = 0, left = total; i < count; ++i)
        left -= sizes.emplace_back(std::min(ceil_div(total, count), left));
    }
    return split_into(in[0], axis, sizes);
  };
}

Expr slice_axis(Expr x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  require(step != 0, "a step is zero");
  const int64_t size = x.size(axis);
  if (size == 0) return x;
  step = std::clamp(step, -size, size);
  const int64_t last = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
  const int64_t distance = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
  return x.slice(axis, start, ceil_div(distance, std::abs(step)), step);
}

Formula slice(NodeSpec& node) {
  const std::array listed{node.integers("starts"), node.integers("ends"), node.integers("axes")};
  return [=](const Operands& in) {
    const Shape starts(in.integers_or(1, listed[0]));
    const Shape ends(in.integers_or(2, listed[1]));
    const Integers named = in.integers_or(3, listed[2]);
    const Shape axes = named.empty() ? axes_from(0, starts.rank()) : in[0].axes(named);
    const Shape steps(in.integers_or(4, Integers(starts.rank(), 1)));
    require(ends.rank() == starts.rank() && axes.rank() == starts.rank() && steps.rank() == starts.rank(), "starts ",
            starts, ", ends ", ends, ", axes ", axes, " and steps ", steps, " differ in length");
    Expr y = in[0];
    for (int i = 0; i < axes.rank(); ++i) y = slice_axis(y, axes[i], starts[i], ends[i], steps[i]);
    return y;
  };
}

enum class PadMode : uint8_t { Constant, Reflect, Edge, Wrap };

/// The elements that stand at `count` positions from `first`, which lie outside the axis.
Expr border(Expr x, int axis, PadMode mode, Expr fill, int64_t first, int64_t count) {
  if (mode == PadMode::Constant) return fill.expand(x.shape().with(axis, count));
  require(x.size(axis) > 0, "the empty axis ", axis, " of ", x.shape(), " can only be padded with a constant");
  const auto last = double(x.size(axis) - 1);
  const Expr position = build::iota(x.graph(), count) + double(first);
  if (mode == PadMode::Edge || last == 0) return x.take(axis, minimum(maximum(position, 0), last));
  const Expr phase = binary(ops::Binary::Kind::Mod, position, mode == PadMode::Wrap ? last + 1 : 2 * last);
  return x.take(axis, mode == PadMode::Wrap ? phase : minimum(phase, 2 * last - phase));
}

Expr pad_axis(Expr x, int axis, PadMode mode, Expr fill, int64_t before, int64_t after) {
  const int64_t size = x.size(axis) + before + after;
  const int64_t kept = x.size(axis) + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  if (kept <= 0 && mode == PadMode::Constant) return fill.expand(x.shape().with(axis, size));
  x = x.slice(axis, std::max<int64_t>(-before, 0), kept);
  std::vector<Expr> parts{x};
  if (before > 0) parts.insert(parts.begin(), border(x, axis, mode, fill, -before, before));
  if (after > 0) parts.push_back(border(x, axis, mode, fill, kept, after));
  return build::concat(parts, axis);
}

Formula pad(NodeSpec& node) {
  const auto mode = PadMode(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const Integers listed = node.integers("pads");
  const double value = node.real("value", 0);
  return [=](const Operands& in) {
    Expr y = in[0];
    const Integers pads = in.integers_or(1, listed);
    const Shape axes = in[3] ? y.axes(in[3].integers()) : axes_from(0, y.rank());
    require(int(pads.size()) == 2 * axes.rank(), "there are ", pads.size(), " pads for ", axes.rank(), " axes");
    const Expr fill = in[2] && in[2].count() > 0 ? in[2].reshape({}) : full(in.graph, {y.dtype(), {}}, value);
    for (int i = 0; i < axes.rank(); ++i) {
      y = pad_axis(y, int(axes[i]), mode, fill, bounded(pads[i]), bounded(pads[axes.rank() + i]));
    }
    return y;
  };
}

Formula center_crop_pad(NodeSpec& node) {
  return [listed = node.integers("axes")](const Operands& in) {
    Expr y = in[0];
    const Shape sizes(in[1].integers());
    const Shape axes = listed.empty() ? axes_from(0, y.rank()) : y.axes(listed);
    require(sizes.rank() == axes.rank(), "there are ", sizes.rank(), " sizes for ", axes.rank(), " axes");
    for (int i = 0; i < axes.rank(); ++i) {
      const int64_t growth = bounded(sizes[i]) - y.size(axes[i]);
      y = y.pad(axes[i], growth / 2, growth - growth / 2);
    }
    return y;
  };
}

template <bool kToSpace>
Formula move_blocks(NodeSpec& node) {
  const int64_t block = bounded(node.integer("blocksize"));
  const bool depth_last = node.choice("mode", {"DCR", "CRD"}) == 0;
  require(block > 0, "blocksize ", block, " must be positive");
  return [=](const Operands& in) {
    const Expr x = in[0].with_rank(4, "input");
    if (kToSpace) {
      const int64_t channels = x.size(1) / (block * block);
      const Expr y = depth_last ? x.split(1, {block, block, channels}).transpose({0, 3, 4, 1, 5, 2})
                                : x.split(1, {channels, block, block}).transpose({0, 1, 4, 2, 5, 3});
      return y.merge(4, 6).merge(2, 4);
    }
    const Expr y = x.split(3, {x.size(3) / block, block}).split(2, {x.size(2) / block, block});
    return y.transpose(depth_last ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4}).merge(1, 4);
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"CenterCropPad", 2, center_crop_pad},
    {"Concat", kAnyCount, concat},
    {"DepthToSpace", 1, move_blocks<true>},
    {"Expand", 2, expand},
    {"Flatten", 1, flatten},
    {"Pad", 4, pad},
    {"Reshape", 2, reshape},
    {"Slice", 5, slice},
    {"SpaceToDepth", 1, move_blocks<false>},
    {"Split", 2, split},
    {"Squeeze", 2, squeeze},
    {"Tile", 2, tile},
    {"Transpose", 1, transpose},
    {"Unsqueeze", 2, unsqueeze},
});

}  // namespace

Rows layout_rows() { return kRows; }

}  // namespace convlite::onnx
