// The judge must see small faults, and the shrinker must find where they are.
#include <gtest/gtest.h>

#include "generate.hpp"
#include "graph/build.hpp"
#include "graph/rewrite.hpp"
#include "judge.hpp"
#include "ops/conv.hpp"
#include "shrink.hpp"

namespace convlite::test {
namespace {

/// A pass that makes each convolution's weights too large by this share.
Graph with_heavier_weights(const Graph& graph, double share) {
  return Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node, Values inputs) -> Values {
    if (node.op.as<ops::Conv>() == nullptr) return {};
    inputs[ops::kWeight] = build::binary(rewriter.target, ops::Binary::Kind::Mul, inputs[ops::kWeight], 1 + share);
    return {rewriter.target.add(node.op, inputs)};
  });
}

bool shows(const Trial& trial, double share) {
  const Graph faulty = with_heavier_weights(trial.graph, share);
  return !judge(trial, &faulty).fault.empty();
}

/// The first trials that have a convolution, in float32 alone.
std::vector<Trial> float32_convolutions(size_t count) {
  std::vector<Trial> trials;
  for (uint64_t seed = 0; trials.size() < count; ++seed) {
    Trial trial = generate(seed, cpu_targets(), 32);
    trial.setting.precision = std::nullopt;
    const Graph& graph = trial.graph;
    const auto is_single = [&](const Node& node) { return graph.dtype(node.outputs[0]) == DType::F32; };
    const auto convolves = [](const Node& node) { return node.op.as<ops::Conv>() != nullptr; };
    if (std::ranges::all_of(graph.nodes(), is_single) && std::ranges::any_of(graph.nodes(), convolves))
      trials.push_back(std::move(trial));
  }
  return trials;
}

TEST(RandomGraphs, ShowAnErrorOfOneInTenThousand) {
  const std::vector<Trial> trials = float32_convolutions(40);
  EXPECT_EQ(std::ranges::count_if(trials, [](const Trial& trial) { return shows(trial, 0); }), 0);
  // In the others the convolution's result is empty, saturates or is normalised.
  EXPECT_GE(std::ranges::count_if(trials, [](const Trial& trial) { return shows(trial, 1e-4); }), 30);
}

TEST(RandomGraphs, ShrinkToTheFaultyNode) {
  const Fails fails = [](const Trial& trial) { return shows(trial, 0.01); };
  int shrunk = 0;
  for (const Trial& trial : float32_convolutions(8)) {
    if (!fails(trial)) continue;
    const Trial small = shrink(trial, fails);
    ASSERT_EQ(small.graph.nodes().size(), 1) << to_string(small);
    EXPECT_EQ(small.graph.nodes()[0].op.name(), "Conv");
    EXPECT_TRUE(small.inputs[0].is_row_major());
    EXPECT_EQ(small.setting.threads, 1);
    ++shrunk;
  }
  EXPECT_GE(shrunk, 4);
}

TEST(RandomGraphs, FollowFromTheirSeed) {
  const Trial first = generate(7, cpu_targets());
  const Trial second = generate(7, cpu_targets());
  ASSERT_EQ(to_string(first), to_string(second));
  EXPECT_EQ(first.inputs[0].reals(), second.inputs[0].reals());
  EXPECT_NE(to_string(first), to_string(generate(8, cpu_targets())));
}

}  // namespace
}  // namespace convlite::test
