// The patterns that the passes fuse and the layouts that the planner shares, written out as a reader would.
#include <cmath>

#include "case.hpp"
#include "ops/conv.hpp"
#include "ops/norm.hpp"
#include "ops/spatial.hpp"

namespace convlite::test {
namespace {

using Kind = ops::Binary::Kind;
using Activation = ops::Function::Kind;

Value conv(Maker& make, Value x, int64_t filters, int64_t size = 1, int64_t stride = 1) {
  const int64_t channels = make.graph.shape(x)[1];
  const double bound = 1.7 / std::sqrt(double(channels * size * size));
  return make.graph.add(ops::Conv{.window = ops::Window::square(size, stride, size / 2)},
                        {x, make.constant({filters, channels, size, size}, -bound, bound), make.constant({filters})});
}

Value relu(Maker& make, Value x) { return build::unary(make.graph, {Activation::Relu}, x); }

Values normalised_block(Maker& make) {
  const Value x = make.input({2, 24, 7, 9});
  const Value y = build::batch_norm(make.graph, conv(make, x, 24, 3), make.constant({24}, 0.5, 1), make.constant({24}),
                                    make.constant({24}), make.constant({24}, 0.5, 2), 1e-5);
  return {relu(make, build::binary(make.graph, Kind::Add, x, y))};
}

Values projected_block(Maker& make, int64_t size, int64_t stride) {
  const Value x = relu(make, conv(make, make.input({2, 16, 13, 14}), 72));
  const Value main = conv(make, relu(make, conv(make, x, 40, 3, stride)), 96, size);
  return {relu(make, build::binary(make.graph, Kind::Add, main, conv(make, x, 96, 1, stride)))};
}

Values pooled_stem(Maker& make, int64_t filters, const ops::Pool& pool, int64_t size = 7, int64_t width = 61) {
  const Value y = build::unary(make.graph, {Activation::LeakyRelu, 0.5},
                               conv(make, make.input({2, 3, 75, width}), filters, size, 2));
  return {make.graph.add(pool, {y})};
}

Values normalised_first(Maker& make) {
  const Value y = build::batch_norm(make.graph, make.input({2, 20, 7, 9}), make.constant({20}, 0.5, 1),
                                    make.constant({20}), make.constant({20}), make.constant({20}, 0.5, 2), 1e-5);
  return {conv(make, relu(make, y), 8)};
}

Values siblings(Maker& make) {
  const Value x = make.input({2, 24, 9, 7});
  return {conv(make, relu(make, conv(make, x, 16, 3)), 5), conv(make, relu(make, conv(make, x, 40, 3)), 3)};
}

Values shared_intermediate(Maker& make) {
  const Value y = conv(make, make.input({1, 8, 5, 5}), 8);
  return {relu(make, y), y, build::binary(make.graph, Kind::Sub, make.constant({8, 1, 1}), conv(make, y, 8))};
}

Values concatenation(Maker& make, int64_t width) {
  const Value x = make.input({2, 16, 6, 7});
  const Value left = conv(make, x, width);
  const Value inner = build::concat(make.graph, {conv(make, x, 2 * width), left}, 1);
  const Value part = conv(make, build::slice(make.graph, inner, 1, width, width), width, 3);
  return {conv(make, build::concat(make.graph, {part, inner, x, left}, 1), 24)};
}

Values dense_block(Maker& make) {
  Values features{conv(make, make.input({2, 8, 6, 5}), 16)};
  for (int layer = 0; layer < 3; ++layer) features.push_back(conv(make, build::concat(make.graph, features, 1), 8, 3));
  return {conv(make, build::concat(make.graph, features, 1), 8),
          build::concat(make.graph, {features[0], features[1]}, 1)};
}

Values channel_shuffle(Maker& make) {
  Graph& graph = make.graph;
  Value y = build::reshape(graph, conv(make, make.input({2, 8, 5, 6}), 24), {2, 2, 12, 5, 6});
  y = build::reshape(graph, build::transpose(graph, y, {0, 2, 1, 3, 4}), {2, 24, 5, 6});
  return {build::reshape(graph, conv(make, y, 16), {2, 480})};
}

Values space_to_depth(Maker& make) {
  const Value x = make.input({1, 3, 8, 12});
  Values parts;
  for (const int corner : {0, 1, 2, 3}) {
    parts.push_back(build::slice(make.graph, build::slice(make.graph, x, 2, corner % 2, 4, 2), 3, corner / 2, 6, 2));
  }
  const Value joined = build::concat(make.graph, parts, 1);
  return {conv(make, joined, 16, 3), joined, x};
}

Values dense_layers(Maker& make) {
  Graph& graph = make.graph;
  const Value x = make.input({2, 5, 40});
  Value y =
      build::binary(graph, Kind::Add, build::matmul(graph, x, make.constant({40, 72}, -0.3, 0.3)), make.constant({72}));
  y = build::matmul(graph, relu(make, y), make.constant({72, 40}, -0.2, 0.2));
  return {build::binary(graph, Kind::Add, x, y)};
}

Values sequence_first(Maker& make) {
  Graph& graph = make.graph;
  const auto swap = [&](Value x) { return build::transpose(graph, x, {1, 0, 2}); };
  const Value x = swap(make.input({3, 5, 24}));
  const Value y = build::matmul(graph, graph.add(ops::LayerNorm{}, {x}), make.constant({24, 24}, -0.3, 0.3));
  const Value heads = swap(build::reshape(graph, build::binary(graph, Kind::Add, y, x), {5, 6, 12}));
  return {build::reshape(graph, heads, {3, 2, 5, 4, 3}), build::reshape(graph, heads, {2, 15, 12})};
}

constexpr int64_t kChain = 1000;

const Family kFamily("passes", []() -> Cases {
  return {
      {"normalised_block", normalised_block, kChain},
      {"projected_pointwise", [](Maker& make) { return projected_block(make, 1, 2); }, kChain},
      {"projected_three", [](Maker& make) { return projected_block(make, 3, 2); }, kChain},
      {"projected_unstrided", [](Maker& make) { return projected_block(make, 1, 1); }, kChain},
      {"stem_pooled_by_three",
       [](Maker& make) { return pooled_stem(make, 72, {.window = ops::Window::square(3, 2, 1)}); }, kChain},
      {"wide_stem_pooled_past_its_edge",
       [](Maker& make) { return pooled_stem(make, 24, {.window = ops::Window::square(3, 2), .ceil = true}, 3, 135); },
       kChain},
      {"stem_pooled_by_two",
       [](Maker& make) { return pooled_stem(make, 16, {.window = ops::Window::square(2, 2), .ceil = true}); }, kChain},
      {"normalised_first", normalised_first, kChain},
      {"sequence_first", sequence_first, kChain},
      {"dense_block", dense_block, kChain},
      {"siblings", siblings, kChain},
      {"shared_intermediate", shared_intermediate, kChain},
      {"aligned_concatenation", [](Maker& make) { return concatenation(make, 16); }, kChain},
      {"odd_concatenation", [](Maker& make) { return concatenation(make, 5); }, kChain},
      {"channel_shuffle", channel_shuffle, kChain},
      {"space_to_depth", space_to_depth, kChain},
      {"dense_layers", dense_layers, kChain},
  };
});

}  // namespace
}  // namespace convlite::test
