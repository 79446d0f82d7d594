#include "graph/passes/integers.hpp"
#include "graph/passes/patterns.hpp"
#include "ops/integer.hpp"
#include "ops/spatial.hpp"

namespace convlite::passes {
namespace {

bool has_integer_activations(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    const bool is_spatial = node.op.as<ops::Pool>() != nullptr || node.op.as<ops::Resample>() != nullptr;
    return (is_spatial && ops::is_byte(graph.dtype(node.outputs[0]))) || node.op.as<ops::Quantise>() != nullptr ||
           node.op.as<ops::Dequantise>() != nullptr || node.op.as<ops::IntegerConv>() != nullptr;
  });
}

}  // namespace

Graph optimise(const Graph& graph, std::optional<DType> precision, const ComputeType& compute_type,
               const Accepts& accepts, const Accepts& keeps_transposed) {
  const bool in_integers = has_integer_activations(graph);
  Graph result = in_integers ? keep_integer_weights(graph) : dequantise_weights(graph);
  result = lift_over_views(fuse_padding(fuse_formulas(fill_empty_sums(std::move(result)))));
  result = products_to_convolutions(sink_transposes(fuse_epilogues(result)));
  if (in_integers) result = tabulate_functions(dequantise_weights(fuse_integers(result, accepts)));
  result = expand_transposed_convolutions(nest_concatenations(result), keeps_transposed);
  return apply_precision(result, precision, compute_type);
}

}  // namespace convlite::passes
