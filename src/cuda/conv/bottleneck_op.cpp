#include "cuda/conv/bottleneck_op.hpp"

#include <map>

#include "cuda/conv/fusions.hpp"
#include "cuda/conv/kernels.hpp"
#include "graph/rewrite.hpp"

namespace convlite::cuda {
namespace {

using ops::IntegerConv;

/// The stride of an ungrouped 1×1 convolution without padding, and otherwise zero.
int64_t pointwise_stride(const Node& node) {
  const auto* conv = node.op.as<IntegerConv>();
  const bool suits =
      conv != nullptr && conv->groups == 1 && conv->window == ops::Window::square(1, conv->window.x.stride);
  return suits ? conv->window.x.stride : 0;
}

void take_constants(Values& inputs, int first, const Values& conv_inputs) {
  for (int i = 0; i < 3; ++i) inputs[first + i] = optional_at(conv_inputs, ops::kWeight + i);
}

class BottleneckFusion {
 public:
  explicit BottleneckFusion(const Graph& source) : readers_(source.value_count()) {
    for (const Node& node : source.nodes()) {
      if (pointwise_stride(node) > 0) readers_[node.inputs[ops::kInput].id].push_back(&node);
    }
  }

  Values operator()(Rewriter& rewriter, const Node& node, const Values& inputs) {
    if (const auto found = reductions_.find(&node); found != reductions_.end()) return {found->second};
    const auto* conv = node.op.as<IntegerConv>();
    if (conv == nullptr) return {};
    // A strided layer whose input was written with that stride.
    if (rewriter.target.shape(inputs[ops::kInput]) != rewriter.source.shape(node.inputs[ops::kInput])) {
      IntegerConv dense = *conv;
      dense.window = {};
      return {rewriter.target.add(dense, inputs)};
    }
    const Node* head = rewriter.sole_producer<IntegerConv>(node.inputs[ops::kInput]);
    if (pointwise_stride(node) != 1 || !conv->residual || head == nullptr || head->input(ops::kResidual)) return {};
    for (const bool reduces : {true, false}) {
      for (const bool projects : {true, false}) {
        const Values outputs = fuse(rewriter, node, inputs, *head, reduces, projects);
        if (!outputs.empty()) return {outputs[0]};
      }
    }
    return {};
  }

 private:
  Values fuse(Rewriter& rewriter, const Node& node, const Values& own_inputs, const Node& head, bool reduces,
              bool projects) {
    Bottleneck fused{*head.op.as<IntegerConv>(), *node.op.as<IntegerConv>()};
    Values inputs = head.inputs;
    inputs.resize(Bottleneck::kInputs);
    inputs[Bottleneck::kShortcut] = own_inputs[ops::kResidual];
    take_constants(inputs, Bottleneck::kExpansion, own_inputs);
    if (projects) {
      const Node* projection = rewriter.sole_producer<IntegerConv>(node.inputs[ops::kResidual]);
      if (projection == nullptr || pointwise_stride(*projection) == 0 || projection->input(ops::kResidual)) return {};
      fused.projection = *projection->op.as<IntegerConv>();
      inputs[Bottleneck::kShortcut] = projection->inputs[ops::kInput];
      take_constants(inputs, Bottleneck::kProjection, projection->inputs);
    }
    const Node* reduction = reduces ? reduction_of(rewriter.source, node.outputs[0]) : nullptr;
    if (reduces && reduction == nullptr) return {};
    if (reduces) {
      fused.reduction = *reduction->op.as<IntegerConv>();
      for (int i = 0; i < 3; ++i)
        inputs[Bottleneck::kReduction + i] = rewriter.mapped(reduction->input(ops::kWeight + i));
    }
    fused.kept_stride = kept_stride(rewriter.source, node.outputs[0], reduction);
    Values outputs = add_for(kBottleneckConv, rewriter.target, fused, inputs);
    if (reduces && !outputs.empty()) reductions_[reduction] = outputs[1];
    return outputs;
  }

  const Node* reduction_of(const Graph& source, Value wide) const {
    for (const Node* reader : readers_[wide.id]) {
      const auto is_fixed = [&](Value value) { return !value || source.constant(value) != nullptr; };
      if (pointwise_stride(*reader) == 1 && !reader->input(ops::kResidual) &&
          std::ranges::all_of(std::span(reader->inputs).subspan(1), is_fixed))
        return reader;
    }
    return nullptr;
  }

  /// The stride of the only other user of `wide`, if that is pointwise.
  int64_t kept_stride(const Graph& source, Value wide, const Node* reduction) const {
    const std::vector<const Node*>& readers = readers_[wide.id];
    if (reduction == nullptr || source.use_count(wide) != 2 || readers.size() != 2) return 1;
    return pointwise_stride(*readers[readers[0] == reduction ? 1 : 0]);
  }

  std::vector<std::vector<const Node*>> readers_;  // The pointwise convolutions of each value.
  std::map<const Node*, Value> reductions_;
};

}  // namespace

Types Bottleneck::infer(InputTypes in) const {
  const auto apply = [&](const IntegerConv& conv, const TensorType& input, int first,
                         const TensorType* residual = nullptr) {
    return conv.infer(
        InputTypes(std::array{&input, in.find(first), in.find(first + 1), in.find(first + 2), residual}))[0];
  };
  const TensorType shortcut = projection ? apply(*projection, in[kShortcut], kProjection) : in[kShortcut];
  const TensorType wide = apply(expansion, apply(head, in[ops::kInput], kHead), kExpansion, &shortcut);
  const Shape& s = wide.shape;
  Types types{{wide.dtype, {s[0], s[1], ceil_div(s[2], kept_stride), ceil_div(s[3], kept_stride)}}};
  if (reduction) types.push_back(apply(*reduction, wide, kReduction));
  return types;
}

void Bottleneck::reference(const Tensors& in, const Tensors& out) const {
  const auto apply = [&](const IntegerConv& conv, const Tensor& input, int first, const Tensor& residual = {}) {
    return evaluate(conv, {input, in[first], in[first + 1], in[first + 2], residual})[0];
  };
  const Tensor shortcut = projection ? apply(*projection, in[kShortcut], kProjection) : in[kShortcut];
  Tensor wide = apply(expansion, apply(head, in[ops::kInput], kHead), kExpansion, shortcut);
  if (reduction) copy_elements(apply(*reduction, wide, kReduction), out[1]);
  wide.shape = out[0].shape;
  for (const int axis : {2, 3}) wide.strides[axis] *= kept_stride;
  copy_elements(wide, out[0]);
}

Graph fuse_bottlenecks(const Graph& graph) { return Rewriter::apply(graph, BottleneckFusion(graph)); }

}  // namespace convlite::cuda
