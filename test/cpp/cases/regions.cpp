// Grid sampling, box pooling and suppression.
#include "ops/regions.hpp"

#include <cmath>

#include "case.hpp"

namespace convlite::test {
namespace {

using Mode = ops::GridSample::Mode;
using Padding = ops::GridSample::Padding;

/// Coordinates in float32 lose a few bits, which shows in the samples as a long sum's rounding would.
constexpr int64_t kCoordinateRounding = 1000;

/// The first two points or boxes are not finite.
Value coordinates(Maker& make, const Shape& shape, double low, double high) {
  const Tensor values = make.random({DType::F32, shape}, low, high);
  values.set_real(0, NAN);
  values.set_real(shape.back(), INFINITY);
  return make.input(values);
}

Values grid_sample(Maker& make, Mode mode, Padding padding) {
  const Value image = make.input({2, 19, 6, 9}, -1, 1, Memory::ChannelsLast);
  const Value grid = coordinates(make, {2, 5, 7, 2}, -2.5, 2.5);
  return {make.graph.add(ops::GridSample{mode, padding, false}, {image, grid}),
          make.graph.add(ops::GridSample{mode, padding, true}, {image, grid}),
          make.graph.add(ops::GridSample{mode, padding, true}, {make.input({2, 3, 1, 4}), grid})};
}

Values roi_align(Maker& make, int64_t samples, bool maximum) {
  const Values inputs{make.input({2, 19, 11, 14}, -1, 1, Memory::ChannelsLast), coordinates(make, {23, 4}, -6, 34),
                      make.input(make.random({DType::I64, {23}}, -1.3, 2.3))};
  return {make.graph.add(ops::RoiAlign{3, 2, samples, 0.5F, true, maximum}, inputs),
          make.graph.add(ops::RoiAlign{2, 5, samples, 0.5F, false, maximum}, inputs)};
}

/// Whole numbers, so that scores tie and every overlap is computed exactly.
Values suppress(Maker& make, int64_t boxes, int64_t most, float score_threshold) {
  const auto whole = [&](const Shape& shape, double high) {
    return make.input(Tensor::from_integers({DType::F32, shape}, make.random({DType::I32, shape}, 0, high).integers()));
  };
  const Values inputs{whole({2, boxes, 4}, 60), whole({2, 3, boxes}, 50)};
  return {make.graph.add(ops::NonMaxSuppression{most, 0.25F, score_threshold}, inputs)};
}

/// Each box overlaps only its neighbours in score, so whether it stays depends on all the better ones.
Values suppress_chain(Maker& make) {
  constexpr int64_t kBoxes = 1100;
  std::vector<int64_t> corners;
  std::vector<int64_t> scores;
  for (int64_t i = 0; i < kBoxes; ++i) {
    corners.insert(corners.end(), {0, i, 1, i + 2});
    scores.push_back(-i);
  }
  return {make.graph.add(ops::NonMaxSuppression{kBoxes, 0.25F, -INFINITY},
                         {make.input(Tensor::from_integers({DType::F32, {1, kBoxes, 4}}, corners)),
                          make.input(Tensor::from_integers({DType::F32, {1, 1, kBoxes}}, scores))})};
}

const Family kFamily("regions", [] {
  Cases cases{
      {"suppress_few", [](Maker& make) { return suppress(make, 9, 9, -INFINITY); }, 0, true},
      {"suppress_to_a_limit", [](Maker& make) { return suppress(make, 300, 10, 5); }, 0, true},
      {"suppress_many", [](Maker& make) { return suppress(make, 1500, 1500, 30); }, 0, true},
      {"suppress_in_rounds", [](Maker& make) { return suppress(make, 2300, 2000, -1); }, 0, true},
      {"suppress_a_chain", suppress_chain, 0, true},
      {"suppress_all", [](Maker& make) { return suppress(make, 40, 5, 50); }, 0, true},
  };
  for (const Mode mode : {Mode::Nearest, Mode::Linear, Mode::Cubic}) {
    for (const Padding padding : {Padding::Zeros, Padding::Border, Padding::Reflection}) {
      cases.push_back({text("grid_mode_", mode, "_padding_", padding),
                       [=](Maker& make) { return grid_sample(make, mode, padding); }, kCoordinateRounding});
    }
  }
  for (const int64_t samples : {0, 1, 2}) {
    for (const bool maximum : {false, true}) {
      cases.push_back({text(maximum ? "roi_maximum_" : "roi_mean_", samples),
                       [=](Maker& make) { return roi_align(make, samples, maximum); }, kCoordinateRounding});
    }
  }
  return cases;
});

}  // namespace
}  // namespace convlite::test
