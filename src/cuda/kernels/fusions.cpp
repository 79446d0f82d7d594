#include "cuda/kernels/fusions.hpp"

#include <bit>

#include "graph/expr.hpp"
#include "graph/rewrite.hpp"
#include "ops/conv.hpp"
#include "ops/matmul.hpp"
#include "ops/norm.hpp"
#include "ops/views.hpp"

namespace convlite::cuda {
namespace {

using build::Expr;

/// A value, as a view of the first thing above it that is not a view, were that dense.
struct Origin {
  const Node* node = nullptr;
  Layout view;
};

/// None past a few views, so that a long chain of them costs neither stack nor time.
Origin origin_of(const Graph& graph, Value value, int views = 16) {
  const Node* node = graph.producer(value);
  if (node == nullptr || !node->op.is_view()) return {node, Layout::row_major(graph.type(value))};
  const Origin above = views > 0 ? origin_of(graph, node->inputs[0], views - 1) : Origin{};
  const std::optional<View> view = above.node != nullptr ? node->op.view(above.view) : std::nullopt;
  return view && view->offset == 0 ? Origin{above.node, {graph.type(value), view->strides}} : Origin{};
}

/// The axis of [N, C, 1, 1] or [1, C, 1, N] that counts the images.
int image_axis(const Shape& shape) { return shape[0] > 1 ? 0 : 3; }

/// Whether a view has the images and the channels of a dense `source` on the same two axes as a layer on one pixel.
bool keeps_images_and_channels(const Layout& view, int view_image_axis, const Shape& source) {
  const Shape strides = row_major_strides(source);
  const int64_t images = source[image_axis(source)];
  return source.count() == images * source[1] && view.shape[1] == source[1] && view.strides[1] == strides[1] &&
         view.shape[view_image_axis] == images &&
         (images == 1 || view.strides[view_image_axis] == strides[image_axis(source)]);
}

/// A fully connected layer with constant weights, written as a convolution.
bool is_dense_layer(const Graph& graph, const Node* node) {
  const auto* conv = node != nullptr ? node->op.as<ops::Conv>() : nullptr;
  const auto is_fixed = [&](int input) { return !node->input(input) || graph.constant(node->input(input)) != nullptr; };
  return conv != nullptr && conv->kind == ops::Conv::Kind::Plain && conv->groups == 1 && conv->window.is_pointwise() &&
         !node->input(ops::kResidual) && conv->epilogue.after_residual.is_identity() && is_fixed(ops::kWeight) &&
         is_fixed(ops::kBias) && is_fixed(ops::kScale);
}

/// The node that makes a dense layer's input, if that is all of its result, in order.
const Node* feeder_of(const Graph& graph, const Node& layer) {
  const Origin origin = origin_of(graph, layer.inputs[ops::kInput]);
  if (origin.node == nullptr) return nullptr;
  const Shape& source = graph.shape(origin.node->outputs[0]);
  const bool fits = source.rank() == 4 && source.count() == origin.view.shape.count() &&
                    keeps_images_and_channels(origin.view, image_axis(origin.view.shape), source);
  return fits ? origin.node : nullptr;
}

bool is_mean_over_pixels(const Graph& graph, const Node* node, Value x) {
  const auto* reduce = node != nullptr ? node->op.as<ops::Reduce>() : nullptr;
  if (reduce == nullptr || reduce->kind != ops::Reduce::Kind::Mean ||
      graph.shape(node->outputs[0]) != graph.shape(x).with(2, 1).with(3, 1))
    return false;
  const Node* reshape = graph.producer(node->inputs[0]);
  return reshape != nullptr && reshape->op.as<ops::Reshape>() != nullptr && reshape->inputs[0] == x;
}

Values squeeze_excite(Rewriter& rewriter, Value x, Value gates) {
  const Graph& source = rewriter.source;
  const Shape& shape = source.shape(x);
  const auto [excite, spread] = origin_of(source, gates);
  if (shape.rank() != 4 || shape.count() == 0 || shape[1] % 8 != 0 || source.dtype(x) == DType::F64 ||
      !is_dense_layer(source, excite))
    return {};
  const Node* squeeze = feeder_of(source, *excite);
  if (spread.strides[2] != 0 || spread.strides[3] != 0 ||
      !keeps_images_and_channels(spread, 0, source.shape(excite->outputs[0])) || !is_dense_layer(source, squeeze) ||
      !is_mean_over_pixels(source, feeder_of(source, *squeeze), x)) {
    return {};
  }
  const int64_t hidden = source.shape(squeeze->outputs[0])[1];
  if (hidden > SqueezeExcite::kMostHidden) return {};
  const int64_t padding =
      std::max<int64_t>(int64_t(std::bit_ceil(uint64_t(hidden))), SqueezeExcite::kFewestHidden) - hidden;

  const auto parameters = [&](const Node& layer) {
    const auto floats = [&](int input) {
      return Expr(rewriter.target, rewriter.mapped(layer.input(input))).cast(DType::F32);
    };
    Expr weight = floats(ops::kWeight).merge(1, 4);
    if (layer.input(ops::kScale)) weight = weight * floats(ops::kScale).unsqueeze(1);
    return std::pair(weight, layer.input(ops::kBias) ? floats(ops::kBias) : weight.at(1, 0).filled(0));
  };
  const auto [squeeze_weight, squeeze_bias] = parameters(*squeeze);
  const auto [excite_weight, excite_bias] = parameters(*excite);
  const SqueezeExcite op{squeeze->op.as<ops::Conv>()->epilogue.activation,
                         excite->op.as<ops::Conv>()->epilogue.activation};
  return {build::make(op, {Expr(rewriter.target, rewriter.mapped(x)), squeeze_weight.pad(0, 0, padding),
                           squeeze_bias.pad(0, 0, padding), excite_weight.pad(1, 0, padding), excite_bias})
              .value()};
}

bool has_activation(const Node& product) {
  const ops::Epilogue& epilogue = product.op.as<ops::MatMul>()->epilogue;
  return !epilogue.activation.is_identity() || !epilogue.after_residual.is_identity();
}

/// The source's node that makes `value`, if that is a `T` and `value` has no other use.
template <class T>
const Node* sole_source(const Graph& graph, Value value) {
  const Node* node = graph.use_count(value) == 1 ? graph.producer(value) : nullptr;
  return node != nullptr && node->op.as<T>() != nullptr ? node : nullptr;
}

/// The one number that a constant holds throughout.
std::optional<double> common_value(const Graph& graph, Value value) {
  if (graph.constant(value) == nullptr) return std::nullopt;
  const std::vector<double> values = graph.constant(value)->reals();
  return std::ranges::count(values, values[0]) == std::ssize(values) ? std::optional(values[0]) : std::nullopt;
}

Values attention(Rewriter& rewriter, const Node& node) {
  const Graph& source = rewriter.source;
  const Value weights = node.inputs[ops::kInput];
  const Node* softmax = sole_source<ops::Softmax>(source, weights);
  const bool is_bare = !has_activation(node) &&
                       std::none_of(node.inputs.begin() + 2, node.inputs.end(), [](Value each) { return bool(each); });
  if (softmax == nullptr || !is_bare || !is_half(source.dtype(weights)) || source.shape(weights).count() == 0)
    return {};
  const auto [axis, temperature, logarithm] = *softmax->op.as<ops::Softmax>();
  if (axis != source.shape(weights).rank() - 1 || temperature != 1 || logarithm) return {};

  Value scores = softmax->inputs[0];
  Value mask;
  if (const Node* sum = sole_source<ops::Binary>(source, scores);
      sum != nullptr && sum->op.as<ops::Binary>()->kind == ops::Binary::Kind::Add) {
    scores = sum->inputs[0];
    mask = sum->inputs[1];
  }
  const Node* product = sole_source<ops::MatMul>(source, scores);
  if (product == nullptr || has_activation(*product) || product->input(ops::kBias) ||
      (mask && product->input(ops::kResidual)))
    return {};
  if (!mask) mask = product->input(ops::kResidual);
  const std::optional<double> scale =
      product->input(ops::kScale) ? common_value(source, product->input(ops::kScale)) : 1;
  const Value queries = product->inputs[ops::kInput];
  const int64_t depth = source.shape(queries).back();
  if (!scale || depth == 0 || std::max(depth, source.shape(node.outputs[0]).back()) > Attention::kWidest) return {};
  return {rewriter.target.add(Attention{float(*scale)},
                              {rewriter.mapped(queries), rewriter.mapped(product->inputs[ops::kWeight]),
                               rewriter.mapped(node.inputs[ops::kWeight]), mask ? rewriter.mapped(mask) : Value{}})};
}

Tensor widened(const Tensor& x) { return x ? evaluate(ops::Copy{DType::F64}, {x})[0] : x; }

}  // namespace

void SqueezeExcite::reference(const Tensors& in, const Tensors& out) const {
  const Tensor x = widened(in[kData]);
  const auto view = [](const Op& op, const Tensor& tensor) { return evaluate(op, {tensor})[0]; };
  const auto layer = [&](const Tensor& rows, int weight, const ops::Function& function) {
    return evaluate(ops::MatMul{{function}},
                    {rows, view(ops::Transpose{{1, 0}}, widened(in[weight])), in[weight + 1]})[0];
  };
  const Tensor sums = view(ops::Reduce{ops::Reduce::Kind::Mean, 2}, view(ops::Reduce{ops::Reduce::Kind::Mean, 3}, x));
  const Tensor gates =
      layer(layer(view(ops::Reshape{x.shape.sub(0, 2)}, sums), kSqueezeWeight, activation), kExciteWeight, gate);
  for_each_index(x.shape, [&](const Shape& at) { out[0].set_real(at, x.real(at) * gates.real(at.sub(0, 2))); });
}

Types Attention::infer(InputTypes in) {
  const Shape& queries = in[kQueries].shape;
  return {{in[kQueries].dtype, queries.with(queries.rank() - 1, in[kValues].shape.back())}};
}

void Attention::reference(const Tensors& in, const Tensors& out) const {
  const Tensor scales = evaluate(ops::Expand{{in[kKeys].shape.back()}},
                                 {Tensor::from_reals({DType::F64, {}}, std::array<double, 1>{scale})})[0];
  const Tensor scores =
      evaluate(ops::MatMul{}, {widened(in[kQueries]), widened(in[kKeys]), {}, scales, widened(in[kMask])})[0];
  const Tensor weights = evaluate(ops::Softmax{scores.shape.rank() - 1}, {scores})[0];
  copy_elements(evaluate(ops::MatMul{}, {weights, widened(in[kValues])})[0], out[0]);
}

void ActivatedSum::reference(const Tensors& in, const Tensors& out) const {
  for_each_index(out[0].shape,
                 [&](const Shape& at) { out[0].set_real(at, activation.reference(in[0].real(at) + in[1].real(at))); });
}

Graph fuse_activated_sums(const Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const auto* op = node.op.as<ops::Unary>();
    if (op == nullptr || !op->function.is_activation() || rewriter.target.dtype(inputs[0]) == DType::F64) return {};
    const Node* sum = rewriter.sole_producer<ops::Binary>(node.inputs[0]);
    if (sum == nullptr || sum->op.as<ops::Binary>()->kind != ops::Binary::Kind::Add) return {};
    return {rewriter.target.add(ActivatedSum{op->function}, sum->inputs)};
  });
}

Graph fuse_squeeze_excite(const Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node, const Values&) -> Values {
    const auto* op = node.op.as<ops::Binary>();
    if (op == nullptr || op->kind != ops::Binary::Kind::Mul) return {};
    const Values fused = squeeze_excite(rewriter, node.inputs[0], node.inputs[1]);
    return fused.empty() ? squeeze_excite(rewriter, node.inputs[1], node.inputs[0]) : fused;
  });
}

Graph fuse_attention(const Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node, const Values&) {
    return node.op.as<ops::MatMul>() != nullptr ? attention(rewriter, node) : Values{};
  });
}

Graph widen_norm_coefficients(const Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node, Values inputs) -> Values {
    if (node.op.as<ops::LayerNorm>() == nullptr) return {};
    for (size_t i = ops::LayerNorm::kScale; i < inputs.size(); ++i) {
      if (inputs[i]) inputs[i] = build::cast(rewriter.target, inputs[i], DType::F32);
    }
    return {rewriter.target.add(node.op, inputs)};
  });
}

}  // namespace convlite::cuda
