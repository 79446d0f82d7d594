// What is particular to the CPU's kernels: chains of layers, Winograd's tiles, and the loaders' and slices' edges.
#include <cmath>

#include "case.hpp"
#include "ops/conv.hpp"
#include "ops/gradients.hpp"
#include "ops/spatial.hpp"

namespace convlite::test {
namespace {

using ops::Window;
using Activation = ops::Function::Kind;

Value conv(Maker& make, Value x, int64_t filters, const Window& window = {},
           Activation activation = Activation::Identity, int64_t groups = 1, Value residual = {}) {
  const int64_t inputs = make.graph.shape(x)[1] / groups;
  const double bound = std::sqrt(3 / double(inputs * window.taps()));
  const Value weight = make.constant({filters, inputs, window.y.size, window.x.size}, -bound, bound);
  return make.graph.add(ops::Conv{.window = window, .groups = groups, .epilogue = {{activation}}},
                        {x, weight, make.constant({filters}), {}, residual});
}

Value depthwise(Maker& make, Value x, const Window& window) {
  const int64_t channels = make.graph.shape(x)[1];
  return conv(make, x, channels, window, Activation::Relu, channels);
}

/// `reduction` is that of the whole graph.
Case layers(const std::string& name, const Shape& input, int64_t reduction,
            const std::function<Value(Maker&, Value)>& body) {
  return {name, [=](Maker& make) { return Values{body(make, make.input(input))}; }, reduction, true};
}

Cases chain_cases() {
  const Window three = Window::square(3, 1, 1);
  const Window halving = Window::square(3, 2, 1);
  return {
      layers("inverted_residual", {2, 8, 19, 9}, 200,
             [=](Maker& make, Value x) {
               const Value wide = depthwise(make, conv(make, x, 40, {}, Activation::Silu), three);
               return conv(make, wide, 8, {}, Activation::Identity, 1, x);
             }),
      layers("stem_and_separable_layers", {1, 3, 45, 18}, 300,
             [=](Maker& make, Value x) {
               x = conv(make, depthwise(make, conv(make, x, 12, halving, Activation::Relu), three), 20);
               return conv(make, depthwise(make, x, Window::square(5, 2, 2)), 7);
             }),
      layers("stem_and_pools", {3, 3, 30, 14}, 100,
             [=](Maker& make, Value x) {
               x = make.graph.add(ops::Pool{ops::Pool::Kind::Max, Window::square(3, 2), true},
                                  {conv(make, x, 17, three)});
               return make.graph.add(ops::Pool{ops::Pool::Kind::AverageWithPadding, three}, {x});
             }),
      layers("winograd_links", {2, 2, 27, 16}, 1200,
             [=](Maker& make, Value x) {
               x = conv(make, conv(make, x, 32, three, Activation::Relu), 32, three, Activation::Mish);
               return depthwise(make, conv(make, x, 32, Window::square(3, 1, 2, 2)), three);
             }),
      layers("strided_winograd_links", {1, 3, 150, 60}, 1200,
             [=](Maker& make, Value x) {
               x = conv(make, x, 64, Window::square(11, 4, 2), Activation::Relu);
               return conv(make, conv(make, x, 64, halving), 64, three, Activation::Relu, 16);
             }),
      layers("skipped_rows", {2, 5, 22, 6}, 100,
             [=](Maker& make, Value x) {
               x = conv(make, depthwise(make, x, Window::square(3, 1, 3, 3)), 9, Window::square(1, 3));
               return conv(make, x, 6, {{2, 1, 1, 0, 1}, {}});
             }),
      layers("gate_then_projection", {2, 24, 9, 7}, 100,
             [](Maker& make, Value x) {
               x = build::binary(make.graph, ops::Binary::Kind::Mul, make.input({2, 24, 1, 1}), x);
               return build::unary(make.graph, {Activation::Exp}, conv(make, x, 10));
             }),
      layers("chained_residual", {2, 6, 12, 5}, 100,
             [=](Maker& make, Value x) { return conv(make, x, 11, three, Activation::Relu, 1, conv(make, x, 11)); }),
  };
}

Cases product_cases() {
  const Window three = Window::square(3, 1, 1);
  const auto single = [](const std::string& name, const Shape& input, int64_t filters, const Window& window,
                         int64_t groups = 1) {
    return layers(name, input, input[1] / groups * window.taps(),
                  [=](Maker& make, Value x) { return conv(make, x, filters, window, Activation::Relu, groups); });
  };
  Cases cases{
      single("winograd_one_pixel", {1, 16, 1, 1}, 16, three),
      single("winograd_two_slices", {1, 530, 3, 4}, 20, three),
      single("winograd_groups", {1, 38, 7, 6}, 10, three, 2),
      single("winograd_uneven_dilation", {2, 17, 11, 13}, 18, {{3, 1, 2, 3, 0}, {3, 1, 3, 1, 5}}),
      single("winograd_five", {2, 19, 8, 7}, 21, Window::square(5, 1, 2)),
      single("winograd_five_dilated", {1, 32, 12, 13}, 16, {{5, 1, 2, 4, 3}, {5, 1, 1, 0, 1}}, 2),
      single("winograd_strided", {2, 19, 11, 12}, 21, Window::square(3, 2, 1)),
      single("winograd_strided_groups", {1, 16, 8, 9}, 6, {{3, 2, 1, 0, 1}, {3, 2, 1, 3, 2}}, 2),
      single("winograd_cells", {2, 3, 37, 42}, 18, Window::square(11, 4, 2)),
      single("winograd_uneven_cells", {1, 17, 13, 16}, 9, {{5, 2, 1, 2, 7}, {6, 2, 1, 0, 1}}),
      single("winograd_cells_of_five", {1, 4, 15, 14}, 5, Window::square(9, 2, 4)),
      single("lanes_of_two", {2, 22, 5, 9}, 22, three, 11),
      single("lanes_of_four", {1, 36, 7, 19}, 36, Window::square(3, 2, 1), 9),
      single("lanes_of_eight", {1, 24, 9, 10}, 24, {{2, 1, 2, 1, 1}, {5, 1, 1, 2, 2}}, 3),
      single("lanes_of_sixteen", {1, 32, 4, 3}, 32, Window::square(3, 1, 2, 2), 2),
      single("depthwise_row_pairs", {2, 19, 12, 11}, 19, {{3, 2, 2, 1, 2}, {3, 1, 2, 5, 1}}, 19),
      single("taps_mostly_outside", {2, 33, 7, 9}, 70, Window::square(3, 1, 6, 6)),
      single("taps_wholly_outside", {1, 64, 5, 4}, 18, {{3, 2, 9, 9, 9}, {2, 1, 5, 5, 1}}, 2),
      single("taps_along_the_batch", {11, 32, 2, 1}, 5, three),
      single("sparse_window", {2, 9, 20, 21}, 7, Window::square(3, 2, 400, 400)),
      single("bands_across_pictures", {40, 6, 5, 4}, 9, {{3, 2, 1, 1, 1}, {2, 1, 1, 1, 0}}),
      single("columns_split", {1, 300, 2, 3}, 200, {}),
      single("depthwise_seven", {1, 20, 9, 19}, 20, Window::square(7, 1, 3), 20),
      single("depthwise_dilated", {2, 18, 13, 21}, 18, Window::square(3, 1, 4, 4), 18),
      single("depthwise_five_strided", {1, 35, 11, 20}, 35, Window::square(5, 2, 2), 35),
      single("depthwise_overpadded", {1, 5, 2, 3}, 5, Window::square(3, 1, 12), 5),
  };
  // Every height of register tile, at every width of panel.
  for (int64_t rows = 1; rows <= 9; ++rows) {
    cases.push_back({text("tile_of_", rows),
                     [=](Maker& make) {
                       const Value x = make.input({1, 5, 1, rows});
                       Values results;
                       for (const int64_t filters : {3, 7, 11, 16, 17, 47, 50})
                         results.push_back(conv(make, x, filters));
                       return results;
                     },
                     5, true});
  }
  return cases;
}

Cases transposed_cases() {
  const auto single = [](const std::string& name, const Shape& input, int64_t filters, const Window& window) {
    return layers(name, input, input[1] * 4, [=](Maker& make, Value x) {
      const ops::Conv op{ops::Conv::Kind::Transposed, window, 1, {{Activation::LeakyRelu, 0.1F}, {Activation::Relu}}};
      Values inputs{x, make.constant({input[1], filters, window.y.size, window.x.size}, -0.2, 0.2),
                    make.constant({filters}), make.constant({filters})};
      inputs.push_back(make.input(make.graph.shape(make.graph.add(op, inputs))));
      return make.graph.add(op, inputs);
    });
  };
  return {
      single("doubling", {2, 32, 5, 9}, 70, Window::square(4, 2, 1)),
      single("in_bands", {1, 33, 21, 3}, 16, {{3, 2, 1, 1, 0}, {3, 2, 1, 0, -1}}),
      single("with_gaps", {3, 40, 2, 2}, 19, {{2, 3, 2, -2, 1}, {1, 2, 1, 0, 0}}),
  };
}

Cases formula_cases() {
  using Kind = ops::Binary::Kind;
  return {layers("more_inputs_than_one_pass_takes", {2, 19, 5, 7}, 30, [](Maker& make, Value x) {
    for (const Kind kind : {Kind::Sub, Kind::Max, Kind::Mul, Kind::Add}) {
      x = build::binary(make.graph, kind, make.input({2, 19, 5, 7}, -1, 1, Memory::ChannelsLast), x);
      x = build::unary(make.graph, {Activation::Tanh}, x);
      x = build::binary(make.graph, Kind::Div, x, make.constant({19, 1, 1}, 1, 2));
    }
    return x;
  })};
}

Cases gradient_cases() {
  const auto single = [](const std::string& name, const Shape& input, int64_t filters, const ops::FilterGradient& op) {
    const Shape result{input[0], filters, op.window.y.output_size(input[2]), op.window.x.output_size(input[3])};
    return layers(name, input, 4 * result.count() / filters,
                  [=](Maker& make, Value x) { return make.graph.add(op, {x, make.input(result)}); });
  };
  return {
      single("several_panels", {1, 67, 13, 14}, 51, {Window::square(3, 1, 1)}),
      single("several_rounds", {3, 16, 35, 31}, 17, {Window::square(3), 1, 0.5F}),
      single("five_in_groups", {2, 34, 9, 10}, 32, {Window::square(5, 1, 2), 2}),
      single("strided", {2, 17, 19, 18}, 20, {Window::square(3, 2, 1)}),
      single("cells", {2, 3, 45, 42}, 18, {Window::square(11, 4, 5), 1, 0.5F}),
      single("cells_in_several_panels", {2, 19, 21, 20}, 16, {{{5, 2, 1, 2, 2}, {6, 2, 1, 3, 1}}}),
      single("dilated", {2, 16, 14, 15}, 16, {{{3, 1, 2, 3, 0}, {3, 1, 3, -1, 5}}}),
  };
}

const Family kGradients("winograd_gradients", gradient_cases);
const Family kTransposed("tapwise", transposed_cases);
const Family kFormulas("one_pass", formula_cases);
const Family kChains("chains", chain_cases);
const Family kProducts("products", product_cases);

}  // namespace
}  // namespace convlite::test
