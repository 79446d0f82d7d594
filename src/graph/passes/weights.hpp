// Quantised weights, as an `ops::IntegerConv` takes them.
#pragma once

#include "graph/graph.hpp"

namespace convlite::passes {

struct IntegerFilters {
  Value weight;  ///< I8, with a zero point of 0.
  Value scales;  ///< One for each filter.
};

/// The constants behind a convolution's `weight`, if it is a `DequantiseConstant` with one scale and zero point a
/// filter, and every integer less its zero point fits I8.
std::optional<IntegerFilters> integer_filters(Graph& graph, Value weight);

}  // namespace convlite::passes
