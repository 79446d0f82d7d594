// Quantised networks must give the same bits in integers as in floats, and end up as few operators.
#include <gtest/gtest.h>

#include "operators_left.hpp"
#include "quantised_graphs.hpp"

namespace convlite::test {
namespace {

Cases make_cases() {
  Cases cases;
  for (const QuantisedGraph& graph : quantised_graphs())
    cases.push_back({.name = graph.name, .build = graph.build, .reduction = 0, .in_integers = true});
  return cases;
}

const Family kFamily("quantised", make_cases);

struct GraphMaker final : Maker {
  explicit GraphMaker(Graph& target) : Maker(target, DType::F32) {}
  Value input(const Tensor& values, Memory /*memory*/) override { return graph.add_input(values); }
};

TEST(Fusions, QuantisedNetworks) {
  for (const QuantisedGraph& network : quantised_graphs()) {
    Constants constants;
    Graph graph(constants);
    GraphMaker make(graph);
    graph.set_outputs(network.build(make));
    EXPECT_EQ(operators_left(graph), network.fused) << network.name;
  }
}

}  // namespace
}  // namespace convlite::test
