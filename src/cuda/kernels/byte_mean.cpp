#include "cuda/kernels/byte_mean.hpp"

#include "graph/rewrite.hpp"
#include "ops/integer.hpp"
#include "ops/reduce.hpp"
#include "ops/views.hpp"

namespace convlite::cuda {
namespace {

/// The bytes whose pixels `node` averages, with their `ByteMean`. Reshapes may stand before and after dequantising.
Values mean_of_bytes(Graph& graph, const ops::Reduce& reduce, Value reals) {
  const auto before_reshapes = [&](Value value) {
    for (const Node* node; (node = graph.producer(value)) != nullptr && node->op.as<ops::Reshape>() != nullptr;)
      value = node->inputs[0];
    return value;
  };
  const Node* source = graph.producer(before_reshapes(reals));
  const auto* dequantise = source != nullptr ? source->op.as<ops::Dequantise>() : nullptr;
  if (dequantise == nullptr || dequantise->from.dtype != DType::U8 || dequantise->to == DType::F64) return {};
  const Value bytes = before_reshapes(source->inputs[0]);
  const Shape pictures = graph.shape(bytes);
  if (reduce.kind != ops::Reduce::Kind::Mean || reduce.axis != 3 || pictures.rank() != 4) return {};
  const int64_t pixels = pictures[2] * pictures[3];
  if (pixels == 0 || pixels > ByteMean::kMostPixels || graph.shape(reals) != pictures.with(2, 1).with(3, pixels))
    return {};
  return {graph.add(ByteMean{dequantise->from, dequantise->to}, {bytes})};
}

}  // namespace

void ByteMean::reference(const Tensors& in, const Tensors& out) const {
  Tensor mean = evaluate(ops::Dequantise{from, DType::F64}, {in[0]})[0];
  for (const int axis : {2, 3}) mean = evaluate(ops::Reduce{ops::Reduce::Kind::Mean, axis}, {mean})[0];
  copy_elements(to ? evaluate(ops::Quantise{*to}, {mean})[0] : mean, out[0]);
}

Graph fuse_byte_means(const Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    if (const auto* reduce = node.op.as<ops::Reduce>()) return mean_of_bytes(rewriter.target, *reduce, inputs[0]);
    const auto* quantise = node.op.as<ops::Quantise>();
    const Node* mean = quantise != nullptr ? rewriter.sole_producer<ByteMean>(node.inputs[0]) : nullptr;
    if (mean == nullptr) return {};
    ByteMean fused = *mean->op.as<ByteMean>();
    fused.to = quantise->to;
    return {rewriter.target.add(fused, mean->inputs)};
  });
}

}  // namespace convlite::cuda
