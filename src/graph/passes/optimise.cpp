#include "graph/passes/passes.hpp"
#include "graph/passes/patterns.hpp"

namespace convlite::passes {

Graph optimise(const Graph& graph, std::optional<DType> precision, const ComputeType& compute_type) {
  Graph result = lift_over_views(fuse_padding(fuse_formulas(skip_integer_round_trips(graph))));
  result = sink_transposes(fuse_epilogues(result));
  result = products_to_convolutions(nest_concatenations(result));
  result = expand_transposed_convolutions(result);
  return apply_precision(result, precision, compute_type);
}

}  // namespace convlite::passes
