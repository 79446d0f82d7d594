// Quantised weights, as an `ops::IntegerConv` takes them.
#pragma once

#include "graph/graph.hpp"

namespace convlite::passes {

struct IntegerFilters {
  Value weight;  ///< I8.
  Value scales;  ///< One for each filter.
  /// Where the weights less their zero points do not fit I8: for each filter, what must be added to all its weights.
  Value excess = {};
};

/// The constants behind a convolution's `weight`, if it is a `DequantiseConstant` with one scale and zero point a
/// filter.
std::optional<IntegerFilters> integer_filters(Graph& graph, Value weight);

}  // namespace convlite::passes
