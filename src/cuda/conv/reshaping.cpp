#include "cuda/conv/reshaping.hpp"

#include <cstring>

#include "cuda/conv/shape.hpp"
#include "graph/build.hpp"
#include "graph/passes/passes.hpp"
#include "graph/rewrite.hpp"

namespace convlite::cuda {
namespace {

using ops::Conv;

const Conv* as_plain_conv(const Graph& graph, const Node& node) {
  const Conv* conv = node.op.as<Conv>();
  const bool suits =
      conv != nullptr && conv->kind == Conv::Kind::Plain && graph.constant(node.inputs[ops::kWeight]) != nullptr &&
      graph.dtype(node.inputs[ops::kInput]) != DType::F64 && graph.shape(node.inputs[ops::kWeight]).count() > 0;
  return suits ? conv : nullptr;
}

/// How many groups to join: the number that leaves the fewest rows to load for each band of filters.
int64_t groups_to_join(int64_t groups, int64_t channel_bytes, int64_t filters, int filter_alignment) {
  int64_t best = 1;
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int64_t count = 1; count <= groups && count * channel_bytes <= 8 * kRowBytes; ++count) {
    const bool is_aligned =
        count == groups || (count * channel_bytes % kVectorAlignment == 0 && count * filters % filter_alignment == 0);
    const int64_t cost =
        groups / count * ceil_div(count * channel_bytes, kRowBytes) * ceil_div(count * filters, 2 * kBandChannels);
    if (groups % count != 0 || !is_aligned || cost >= least) continue;
    best = count;
    least = cost;
  }
  return best;
}

Tensor block_diagonal(const Tensor& weight, int64_t groups, int64_t joined) {
  const Shape& shape = weight.shape;
  const int64_t filters = shape[0] / groups;
  const Tensor result = Tensor::empty({weight.dtype, shape.with(1, shape[1] * joined)});
  std::memset(result.data, 0, result.extent().end);
  const auto blocks = [&](Tensor tensor, int64_t diagonal_step) {
    const Shape s = tensor.strides;
    tensor.shape = {groups / joined, joined, filters, shape[1], shape[2], shape[3]};
    tensor.strides = {joined * filters * s[0], filters * s[0] + diagonal_step * s[1], s[0], s[1], s[2], s[3]};
    return tensor;
  };
  copy_elements(blocks(weight, 0), blocks(result, shape[1]));
  return result;
}

template <class AnyConv>
Values join_groups(Graph& graph, AnyConv conv, Values inputs, int filter_alignment) {
  const Tensor& weight = *graph.constant(inputs[ops::kWeight]);
  const int64_t filters = weight.shape[0] / conv.groups;
  const int64_t joined = groups_to_join(conv.groups, byte_size(graph.dtype(inputs[ops::kInput]), weight.shape[1]),
                                        filters, filter_alignment);
  if (joined == 1 || weight.shape[1] * filters == 1) return {};
  const auto make = [&] { return std::vector{block_diagonal(weight, conv.groups, joined)}; };
  inputs[ops::kWeight] =
      graph.add_constant(graph.constants().derive(text("diagonal ", conv.groups, " ", joined), {weight}, make)[0]);
  conv.groups /= joined;
  return {graph.add(conv, inputs)};
}

}  // namespace

Graph join_small_groups(const Graph& source) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    if (const Conv* conv = as_plain_conv(source, node)) return join_groups(rewriter.target, *conv, inputs, 8);
    const auto* integer = node.op.as<ops::IntegerConv>();
    const bool suits = integer != nullptr && source.constant(node.inputs[ops::kWeight]) != nullptr &&
                       source.shape(node.inputs[ops::kWeight]).count() > 0;
    return suits ? join_groups(rewriter.target, *integer, inputs, 16) : Values{};
  });
}

Graph drop_idle_taps(const Graph& source) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, Values inputs) -> Values {
    const Conv* conv = as_plain_conv(source, node);
    if (conv == nullptr) return {};
    Conv trimmed = *conv;
    for (const int number : {2, 3}) {
      ops::WindowAxis& axis = number == 2 ? trimmed.window.y : trimmed.window.x;
      const int64_t last_output = source.shape(node.outputs[0])[number] - 1;
      int64_t first = 0;
      int64_t last = axis.size - 1;
      while (first < last && axis.source(last_output, first) < 0) ++first;
      while (last > first && axis.source(0, last) >= source.shape(node.inputs[ops::kInput])[number]) --last;
      if (last - first + 1 == axis.size) continue;
      inputs[ops::kWeight] = build::slice(rewriter.target, inputs[ops::kWeight], number, first, last - first + 1);
      axis = {last - first + 1, axis.stride, first == last ? 1 : axis.dilation, axis.pad_begin - first * axis.dilation,
              axis.pad_end - (axis.size - 1 - last) * axis.dilation};
    }
    return trimmed.window == conv->window ? Values{} : Values{rewriter.target.add(trimmed, inputs)};
  });
}

Graph flatten_patches(const Graph& source) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, Values inputs) -> Values {
    const Conv* conv = as_plain_conv(source, node);
    if (conv == nullptr || conv->groups > 1) return {};
    const int64_t side = conv->window.x.size;
    const Shape& in = source.shape(node.inputs[ops::kInput]);
    const Shape& out = source.shape(node.outputs[0]);
    if (side < 8 || conv->window != ops::Window::square(side, side) || in[1] >= kBandChannels) return {};
    Graph& graph = rewriter.target;
    const int64_t depth = in[1] * side * side;
    Value x = inputs[ops::kInput];
    x = build::slice(graph, build::slice(graph, x, 2, 0, out[2] * side), 3, 0, out[3] * side);
    x = build::transpose(graph, build::reshape(graph, x, {in[0], in[1], out[2], side, out[3], side}),
                         {0, 1, 3, 5, 2, 4});
    inputs[ops::kInput] = build::reshape(graph, x, out.with(1, depth));
    inputs[ops::kWeight] = build::reshape(graph, inputs[ops::kWeight], {out[1], depth, 1, 1});
    return {graph.add(Conv{.epilogue = conv->epilogue}, inputs)};
  });
}

Graph scales_to_convolutions(const Graph& source) {
  bool has_changed = false;
  Graph result = Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const auto* binary = node.op.as<ops::Binary>();
    if (binary == nullptr || binary->kind != ops::Binary::Kind::Mul) return {};
    const Tensor* scale = source.constant(node.inputs[1]);
    if (scale == nullptr || scale->shape.rank() != 4 || scale->shape[1] < 8 ||
        !(scale->dtype == DType::F32 || is_half(scale->dtype)))
      return {};
    Tensor weight = *scale;
    for (const int axis : {0, 2, 3}) {
      if (weight.shape[axis] == 0 || (weight.shape[axis] > 1 && weight.strides[axis] != 0)) return {};
      weight.shape[axis] = 1;
    }
    if (weight.strides[1] == 0) return {};
    has_changed = true;
    Graph& graph = rewriter.target;
    return {graph.add(Conv{.groups = weight.shape[1]},
                      {inputs[0], build::transpose(graph, graph.add_constant(weight), {1, 0, 2, 3})})};
  });
  return has_changed ? passes::fuse_epilogues(result) : result;
}

}  // namespace convlite::cuda
