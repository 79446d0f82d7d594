// Runs of element-wise operators that make one pass over memory.
#pragma once

#include "graph/graph.hpp"

namespace convlite::cpu {

/// Takes input 0 through each stage in turn, in float32. A binary stage uses the next input too.
struct Formula {
  static constexpr std::string_view kName = "Formula";
  struct Stage {
    Op op;                  ///< A `Unary` or a `Binary`.
    int chained_input = 0;  ///< The one that the stage before makes.
  };
  std::vector<Stage> stages;

  auto attributes() const { return std::tuple(describe()); }
  static Types infer(InputTypes in) { return {in[0]}; }
  void reference(const Tensors& in, const Tensors& out) const;
  std::string describe() const;
};

Graph fuse_elementwise(const Graph& graph);

}  // namespace convlite::cpu
