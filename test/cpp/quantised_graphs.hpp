// Small networks as quantisers write them: float operators between pairs of `Quantise` and `Dequantise`.
#pragma once

#include "case.hpp"

namespace convlite::test {

/// Every scale is a power of two, so that integers and floats give the same bits.
struct QuantisedGraph {
  std::string name;
  std::function<Values(Maker&)> build;
  /// The operators, views aside, that the passes leave for a backend with every integer kernel.
  std::string fused;
};

std::vector<QuantisedGraph> quantised_graphs();

}  // namespace convlite::test
