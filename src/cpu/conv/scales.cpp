#include "cpu/conv/scales.hpp"

#include <algorithm>
#include <utility>

#include "graph/build.hpp"
#include "graph/rewrite.hpp"
#include "ops/conv.hpp"

namespace convlite::cpu {
namespace {

bool is_worth_separating(const Graph& graph, const Node& node) {
  constexpr int64_t kFewestWeights = int64_t{1} << 18;
  constexpr int64_t kWeightsAResult = 4;
  const auto* conv = node.op.as<ops::Conv>();
  if (conv == nullptr || conv->kind != ops::Conv::Kind::Plain || !conv->window.is_pointwise() ||
      !node.input(ops::kScale) || !node.input(ops::kResidual))
    return false;
  const Tensor* weight = graph.constant(node.inputs[ops::kWeight]);
  return weight != nullptr && weight->dtype == DType::F32 && graph.dtype(node.outputs[0]) == DType::F32 &&
         weight->shape.count() >= std::max(kFewestWeights, kWeightsAResult * graph.shape(node.outputs[0]).count());
}

}  // namespace

Graph separate_branch_scales(const Graph& source) {
  return Rewriter::apply(source, [&](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    if (!is_worth_separating(source, node)) return {};
    using Kind = ops::Binary::Kind;
    Graph& graph = rewriter.target;
    const auto along_channels = [&](int index) {
      return build::per_channel(graph, build::cast(graph, inputs[index], DType::F32), 4);
    };
    ops::Conv bare = *node.op.as<ops::Conv>();
    const ops::Epilogue epilogue = std::exchange(bare.epilogue, {});
    Value y = graph.add(bare, {inputs[ops::kInput], inputs[ops::kWeight]});
    y = build::binary(graph, Kind::Mul, y, along_channels(ops::kScale));
    if (inputs[ops::kBias]) y = build::binary(graph, Kind::Add, y, along_channels(ops::kBias));
    y = build::binary(graph, Kind::Add, build::unary(graph, epilogue.activation, y), inputs[ops::kResidual]);
    return {build::unary(graph, epilogue.after_residual, y)};
  });
}

}  // namespace convlite::cpu
