#include "cuda/conv/fusions.hpp"

#include <map>

#include "cuda/conv/fused_ops.hpp"
#include "cuda/conv/kernels.hpp"
#include "graph/build.hpp"
#include "graph/layout.hpp"
#include "graph/rewrite.hpp"
#include "ops/views.hpp"

namespace convlite::cuda {
namespace {

using ops::Conv;

/// An ungrouped plain convolution with no residual and constant filters.
const Conv* as_simple_conv(const Graph& graph, const Node& node) {
  const Conv* conv = node.op.as<Conv>();
  if (conv == nullptr || conv->kind != Conv::Kind::Plain || conv->groups != 1 || node.input(ops::kResidual))
    return nullptr;
  for (const int index : {ops::kWeight, ops::kBias, ops::kScale}) {
    if (node.input(index) && graph.constant(node.input(index)) == nullptr) return nullptr;
  }
  return conv;
}

/// A bias or scale in float32, or `absent` for each filter.
Value vector_or(Graph& graph, Value vector, double absent, int64_t filters) {
  return vector ? build::cast(graph, vector, DType::F32)
                : build::expand(graph, build::scalar(graph, DType::F32, absent), {filters});
}

}  // namespace

Values add_for(const Kernel& kernel, Graph& graph, const Op& op, const Values& inputs) {
  const Values outputs = graph.add_many(op, inputs);
  const Node* node = graph.producer(outputs[0]);
  return node != nullptr && kernel.accepts(problem_of(graph, *node)) ? outputs : Values{};
}

Graph merge_sibling_convolutions(const Graph& source) {
  // A slice of a merged result cannot also lie in a concatenation or an output, which would cost the launch saved.
  std::vector<bool> is_placed(source.value_count());
  for (const Value output : source.outputs()) is_placed[output.id] = true;
  for (const Node& node : source.nodes()) {
    if (node.op.as<ops::Concat>() == nullptr) continue;
    for (const Value input : node.inputs) is_placed[input.id] = true;
  }
  std::map<std::string, std::vector<const Node*>> families;
  std::map<const Node*, const std::vector<const Node*>*> family_of;
  for (const Node& node : source.nodes()) {
    const Value output = node.outputs[0];
    if (as_simple_conv(source, node) == nullptr || is_placed[output.id] || source.shape(output)[1] % 8 != 0) continue;
    auto& family = families[text(node.inputs[ops::kInput].id, node.op, source.dtype(node.inputs[ops::kWeight]))];
    family.push_back(&node);
    family_of[&node] = &family;
  }

  std::map<const Node*, Value> parts;
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const auto found = family_of.find(&node);
    if (found == family_of.end() || found->second->size() < 2) return {};
    Graph& graph = rewriter.target;
    if (!parts.contains(&node)) {
      Values weights, biases, scales;
      for (const Node* sibling : *found->second) {
        const int64_t filters = source.shape(sibling->outputs[0])[1];
        weights.push_back(rewriter.mapped(sibling->inputs[ops::kWeight]));
        biases.push_back(vector_or(graph, rewriter.mapped(sibling->input(ops::kBias)), 0, filters));
        scales.push_back(vector_or(graph, rewriter.mapped(sibling->input(ops::kScale)), 1, filters));
      }
      const Value merged = graph.add(node.op, {inputs[ops::kInput], build::concat(graph, weights, 0),
                                               build::concat(graph, biases, 0), build::concat(graph, scales, 0)});
      int64_t start = 0;
      for (const Node* sibling : *found->second) {
        const int64_t filters = source.shape(sibling->outputs[0])[1];
        parts[sibling] = build::slice(graph, merged, 1, start, filters);
        start += filters;
      }
    }
    return {parts[&node]};
  });
}

Graph fuse_projections(const Graph& source) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    Graph& graph = rewriter.target;
    const Conv* last = node.op.as<Conv>();
    const Node* other = last != nullptr ? rewriter.sole_producer<Conv>(node.input(ops::kResidual)) : nullptr;
    if (other == nullptr) return {};
    // Either of the two may be the one that took the other as its residual.
    Node own{node.op, inputs, {}, {}};
    own.inputs[ops::kResidual] = {};
    if (as_simple_conv(graph, own) == nullptr || as_simple_conv(graph, *other) == nullptr) return {};
    const ops::Epilogue& first = other->op.as<Conv>()->epilogue;
    if (!last->epilogue.activation.is_identity() || !first.activation.is_identity() ||
        !first.after_residual.is_identity())
      return {};

    for (const auto& [main, side] : {std::pair<const Node*, const Node*>(other, &own), {&own, other}}) {
      const ops::Window& window = side->op.as<Conv>()->window;
      if (window != ops::Window::square(1, window.x.stride)) continue;
      ProjectedConv fused{*main->op.as<Conv>(), window.x.stride};
      fused.main.epilogue = {last->epilogue.after_residual};
      const int64_t filters = source.shape(node.outputs[0])[1];
      const Value bias =
          build::binary(graph, ops::Binary::Kind::Add, vector_or(graph, main->input(ops::kBias), 0, filters),
                        vector_or(graph, side->input(ops::kBias), 0, filters));
      return add_for(kHopperConv, graph, fused,
                     {main->inputs[ops::kInput],
                      main->inputs[ops::kWeight],
                      bias,
                      main->input(ops::kScale),
                      {},
                      side->inputs[ops::kInput],
                      side->inputs[ops::kWeight],
                      side->input(ops::kScale)});
    }
    return {};
  });
}

namespace {

/// The source's `value` in float32, if a convolution can write that. A constant product's lies under two views.
Values widened(Rewriter& rewriter, Value value, int views = 2) {
  const Node* view = rewriter.source.use_count(value) == 1 && views > 0 ? rewriter.source.producer(value) : nullptr;
  if (view != nullptr && (view->op.as<ops::Reshape>() != nullptr || view->op.as<ops::Transpose>() != nullptr)) {
    const Values before = widened(rewriter, view->inputs[0], view->op.as<ops::Reshape>() != nullptr ? views - 1 : 0);
    return before.empty() ? before : rewriter.target.add_many(view->op, before);
  }
  const Node* producer = rewriter.sole_producer<Conv>(value);
  if (producer == nullptr || producer->op.as<Conv>()->groups > 1) return {};
  Conv widening = *producer->op.as<Conv>();
  widening.result_type = DType::F32;
  rewriter.target.set_label(producer->label);
  return add_for(kMmaConv, rewriter.target, widening, producer->inputs);
}

}  // namespace

Graph absorb_conversions(const Graph& source) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, Values inputs) -> Values {
    Graph& graph = rewriter.target;
    const auto is_conversion = [&](const Node* copy, bool widens) {
      if (copy == nullptr || copy->op.as<ops::Copy>() == nullptr) return false;
      const DType from = source.dtype(copy->inputs[0]);
      const DType to = source.dtype(copy->outputs[0]);
      return (widens ? to : from) == DType::F32 && is_half(widens ? from : to);
    };
    if (const Conv* conv = node.op.as<Conv>();
        conv != nullptr && is_conversion(source.producer(node.inputs[0]), false)) {
      const Node* conversion = graph.producer(inputs[0]);
      if (conversion == nullptr || conversion->op.as<ops::Copy>() == nullptr || node.input(ops::kResidual) ||
          conv->kind != Conv::Kind::Plain)
        return {};
      Conv narrowing = *conv;
      narrowing.result_type = graph.dtype(inputs[0]);
      inputs[0] = conversion->inputs[0];
      return add_for(kStemConv, graph, narrowing, inputs);
    }
    return is_conversion(&node, true) ? widened(rewriter, node.inputs[0]) : Values{};
  });
}

Graph fuse_stem_pools(const Graph& source) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values&) -> Values {
    const auto* pool = node.op.as<ops::Pool>();
    const Node* conv = pool != nullptr ? rewriter.sole_producer<Conv>(node.inputs[0]) : nullptr;
    if (conv == nullptr || conv->op.as<Conv>()->kind != Conv::Kind::Plain) return {};
    rewriter.target.set_label(conv->label);
    return add_for(kStemConv, rewriter.target, PooledConv{*conv->op.as<Conv>(), *pool}, conv->inputs);
  });
}

Graph fuse_integer_stems(const Graph& source) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, Values inputs) -> Values {
    Graph& graph = rewriter.target;
    if (const auto* conv = node.op.as<ops::IntegerConv>()) {
      const Node* before = graph.producer(inputs[ops::kInput]);
      const auto* quantise = before != nullptr ? before->op.as<ops::Quantise>() : nullptr;
      if (quantise == nullptr || quantise->to.dtype != DType::U8 || quantise->to.zero_point != conv->input_zero ||
          conv->residual)
        return {};
      inputs[ops::kInput] = before->inputs[0];
      return add_for(kStemConv, graph, IntegerStem{quantise->to, *conv}, inputs);
    }
    const auto* pool = node.op.as<ops::Pool>();
    if (pool == nullptr) return {};
    const Node* producer = rewriter.sole_producer<IntegerStem>(node.inputs[0]);
    if (producer == nullptr) producer = rewriter.sole_producer<ops::IntegerConv>(node.inputs[0]);
    if (producer == nullptr || producer->input(ops::kResidual) || pool_of(producer->op)) return {};
    const auto* quantising = producer->op.as<IntegerStem>();
    IntegerStem stem = quantising != nullptr ? *quantising : IntegerStem{{}, *producer->op.as<ops::IntegerConv>()};
    stem.pool = *pool;
    graph.set_label(producer->label);
    return add_for(kStemConv, graph, stem, producer->inputs);
  });
}

}  // namespace convlite::cuda
