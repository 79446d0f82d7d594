#include "ops/spatial.hpp"

#include <cmath>

#include "case.hpp"

namespace convlite::test {
namespace {

using ops::Pool;
using ops::Window;

using Layer = std::function<Value(Graph&, Value)>;

/// Runs a layer on planes, on dense pixels, on some of each pixel's channels, and on NaN and infinities.
void add_layouts(Cases& cases, const std::string& name, const Shape& shape, const Layer& layer, int64_t reduction) {
  cases.push_back(
      {name,
       [=](Maker& make) -> Values {
         Graph& graph = make.graph;
         const auto pixels = [&](Value x) { return build::transpose(graph, layer(graph, x), {0, 2, 3, 1}); };
         const Value wide = make.input(shape.with(1, round_up(shape[1], 8) + 8), -3, 1, Memory::ChannelsLast);
         const Tensor special = make.random({make.dtype, shape}, -3, 1);
         const std::array<double, 3> specials{NAN, INFINITY, -INFINITY};
         for (int64_t i = 0; i < shape.count(); i += 97) special.set_real(i, specials[i % 3]);
         return {layer(graph, make.input(shape, -3, 1, Memory::Unaligned)),
                 pixels(make.input(shape, -3, 1, Memory::ChannelsLast)),
                 pixels(build::slice(graph, wide, 1, 8, shape[1])),
                 layer(graph, build::slice(graph, wide, 1, 1, shape[1])),
                 pixels(make.input(special, Memory::ChannelsLast))};
       },
       reduction});
}

/// Seeded positions, with positive weights that add up to about one.
build::ResampleAxis scattered(int64_t input, int64_t output, int64_t taps) {
  build::ResampleAxis axis{taps, {}, {}};
  for (int64_t i = 0; i < output * taps; ++i) {
    axis.positions.push_back((i / taps * input / output + i % taps) % input);
    axis.weights.push_back(double(1 + i * 7 % 5) / double(3 * taps));
  }
  return axis;
}

Cases make_cases() {
  Cases cases;
  const auto pool = [&](const std::string& name, const Shape& shape, const Window& window, bool ceil = false) {
    for (const auto& [kind, prefix] : {std::pair(Pool::Kind::Max, "max_"), std::pair(Pool::Kind::Average, "average_"),
                                       std::pair(Pool::Kind::AverageWithPadding, "padded_average_")}) {
      const Pool op{kind, window, ceil};
      add_layouts(
          cases, prefix + name, shape, [=](Graph& graph, Value x) { return graph.add(op, {x}); },
          kind == Pool::Kind::Max ? 0 : window.taps());
    }
  };
  pool("one_element", {1, 1, 1, 1}, {});
  pool("halving", {2, 16, 8, 10}, Window::square(2, 2));
  pool("stem", {1, 64, 14, 14}, Window::square(3, 2, 1));
  pool("three_channels", {2, 3, 9, 37}, Window::square(3, 1, 1));
  pool("ceil", {1, 21, 8, 11}, Window::square(3, 2, 1), true);
  pool("padded_at_the_end", {1, 8, 7, 7}, {{2, 1, 1, 0, 1}, {2, 1, 1, 0, 1}});
  pool("lopsided", {2, 11, 12, 17}, {{4, 2, 2, 3, 1}, {5, 3, 1, 0, 4}}, true);
  pool("cropping", {1, 9, 10, 10}, {{3, 1, 1, -2, 1}, {4, 2, 1, 1, -1}});
  pool("wholly_outside", {1, 8, 4, 4}, Window::square(2, 1, 3));
  pool("pyramid", {1, 12, 13, 13}, Window::square(13, 1, 6));
  pool("wide_pyramid", {2, 4, 23, 27}, Window::square(5, 1, 2));
  pool("global", {2, 40, 7, 7}, Window::square(7));

  const auto resample = [&](const std::string& name, const Shape& shape, const build::ResampleAxis& rows,
                            const build::ResampleAxis& columns) {
    const int64_t taps = rows.taps * columns.taps;
    add_layouts(
        cases, "resample_" + name, shape,
        [=](Graph& graph, Value x) { return build::resample(graph, x, rows, columns); }, taps == 1 ? 0 : taps);
  };
  const auto nearest = build::ResampleAxis::nearest;
  resample("doubling", {2, 32, 5, 7}, nearest(5, 10), nearest(7, 14));
  resample("nearest", {1, 13, 9, 6}, nearest(9, 4), nearest(6, 41));
  resample("linear", {2, 24, 6, 7}, scattered(6, 11, 2), scattered(7, 19, 2));
  resample("cubic", {1, 3, 8, 9}, scattered(8, 13, 4), scattered(9, 5, 4));
  resample("one_axis", {1, 19, 4, 20}, nearest(4, 4), scattered(20, 7, 5));
  return cases;
}

const Family kFamily("spatial", make_cases);

}  // namespace
}  // namespace convlite::test
