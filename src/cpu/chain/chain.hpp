// Layers that run depth first: a thread takes a band of rows through all of them, so that what lies between stays in
// its cache, and threads meet only at the end.
#pragma once

#include "cpu/conv/algorithms.hpp"
#include "graph/graph.hpp"

namespace convlite::cpu {

/// A convolution, pool or element-wise operator on [N, C, H, W].
struct Link {
  Problem problem;  ///< With the operands' types only.
  const Kernel* kernel;
  int chained_input = -1;  ///< The one that the link before makes.
  Algorithm algorithm =
      {};  ///< Of a dense convolution. It is chosen once, so that a row's bits do not depend on its band.

  const Shape& result() const { return problem.output().shape; }
  /// How output rows read the rows of input `index`.
  ops::WindowAxis rows_of(int index) const;
  /// The rows of input `index` that these output rows read.
  Range rows_read(int index, Range rows) const;
  /// Bands start at multiples of this, which keeps Winograd's tiles whole.
  int64_t row_unit() const {
    return algorithm.winograd != nullptr ? algorithm.winograd->tile * rows_of(0).dilation : 1;
  }
};

/// Its inputs are those of each link in turn, of which the chained ones are absent.
struct Chain {
  static constexpr std::string_view kName = "Chain";
  static constexpr size_t kMostLinks = 8;
  std::vector<Link> links;

  auto attributes() const { return std::tuple(describe()); }
  Types infer(InputTypes /*in*/) const { return {links.back().problem.output()}; }
  void reference(const Tensors& in, const Tensors& out) const;
  std::string describe() const;

  /// Band `index` of the last link's rows, cut into `count`.
  Range band(int64_t count, int64_t index) const;
  /// The rows that each link must make for a band, given those made for the band above, if any.
  std::vector<Range> rows_to_make(Range band, std::span<const Range> above = {}) const;
  /// How many bands each picture is cut into: enough for what lies between the links to fit the cache.
  int64_t band_count(const Machine& machine) const;
  int64_t most_bands() const { return ceil_div(links.back().result()[2], links.back().row_unit()); }
};

/// Makes chains wherever the cost model expects the saved traffic and meetings to outweigh the rows computed twice.
Graph fuse_chains(const Graph& graph, const Machine& machine, std::span<const Kernel> kernels);

}  // namespace convlite::cpu
