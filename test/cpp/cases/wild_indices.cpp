// Indices and coordinates from the data that lie far outside, where a narrowing or a product would wrap them back in.
#include <cmath>
#include <limits>

#include "case.hpp"
#include "graph/expr.hpp"
#include "ops/columns.hpp"
#include "ops/conv.hpp"
#include "ops/indexing.hpp"
#include "ops/regions.hpp"

namespace convlite::test {
namespace {

using build::Expr;

/// Every other element is one of `wild`, and the rest lie between `low` and `high`.
template <class T>
Expr mixed(Maker& make, const TensorType& type, double low, double high, const std::vector<T>& wild) {
  const Tensor values = make.random(type, low, high);
  for (int64_t i = 0; i < type.shape.count(); i += 2) {
    const T value = wild[i / 2 % wild.size()];
    std::is_integral_v<T> ? values.set_integer(i, int64_t(value)) : values.set_real(i, double(value));
  }
  return {make.graph, make.input(values)};
}

Expr indices(Maker& make, const Shape& shape, int64_t size) {
  std::vector<int64_t> wild{size, -size - 1, std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};
  for (const int bits : {16, 30, 31, 32, 61, 62})
    wild.insert(wild.end(), {(int64_t{1} << bits) + 1, -(int64_t{1} << bits)});
  return mixed(make, {DType::I64, shape}, 0, double(size), wild);
}

Expr coordinates(Maker& make, const TensorType& type, double low, double high) {
  return mixed<double>(
      make, type, low, high,
      {NAN, INFINITY, -INFINITY, 6e4, -6e4, 0x1p31, -0x1p31, 0x1p32, 0x1p63, -0x1p64, 3e38, -3e38, 1e30});
}

Values gather_and_scatter(Maker& make, const Shape& shape, int axis) {
  constexpr int64_t kCount = 35;
  const Expr data(make.graph, make.input(shape));
  const Expr updates(make.graph, make.input(shape.with(axis, kCount)));
  const Expr shared = indices(make, {kCount}, shape[axis]).along(axis, shape.rank()).expand(updates.shape());
  Values outputs;
  for (const Expr each : {shared, indices(make, updates.shape(), shape[axis])}) {
    outputs.push_back(build::make(ops::Gather{axis}, {data, each}).value());
    for (const auto kind : {ops::Scatter::Kind::Replace, ops::Scatter::Kind::Max})
      outputs.push_back(build::make(ops::Scatter{kind, axis}, {data, each, updates}).value());
  }
  return outputs;
}

/// Float32 cannot say where a far point is reflected to, so the picture is the same everywhere.
Values grid_sample(Maker& make, ops::GridSample::Mode mode) {
  using enum ops::GridSample::Padding;
  const Value image = make.input({2, 19, 5, 9}, 1, 1, Memory::ChannelsLast);
  const Value grid =
      mixed<double>(make, {DType::F32, {2, 3, 9, 2}}, -1, 1, {NAN, -INFINITY, 0x1p29, -0x1p32, 0x1p63, -1e36, 6e4})
          .value();
  Values outputs;
  for (const auto padding : {Zeros, Border, Reflection})
    outputs.push_back(make.graph.add(ops::GridSample{mode, padding, padding == Border}, {image, grid}));
  return outputs;
}

Values roi_align(Maker& make) {
  const Value image = make.input({2, 19, 11, 14}, -1, 1, Memory::ChannelsLast);
  const Value tame_boxes = make.input(make.random({DType::F32, {33, 4}}, 0, 9));
  const Value wild_boxes = coordinates(make, {DType::F32, {33, 4}}, 0, 9).value();
  const Value tame_pictures = make.input(make.random({DType::I64, {33}}, 0, 2));
  const ops::RoiAlign op{2, 2, 2, 0.25F};
  return {make.graph.add(op, {image, tame_boxes, indices(make, {33}, 2).value()}),
          make.graph.add(op, {image, wild_boxes, tame_pictures})};
}

Values deform(Maker& make, int64_t channels) {
  const ops::Window window = ops::Window::square(3, 1, 1);
  const Value image = make.input({2, channels, 7, 9}, -1, 1, Memory::ChannelsLast);
  const Value offsets = coordinates(make, {make.dtype, {2, 18, 7, 9}}, -2, 2).value();
  const Value filters = make.constant({channels, channels, 3, 3});
  return {make.graph.add(ops::Conv{ops::Conv::Kind::Deformable, window}, {image, filters, {}, {}, {}, offsets}),
          make.graph.add(ops::DeformedTaps{window}, {image, offsets})};
}

const Family kFamily("wild_indices", [] {
  constexpr int64_t kCoordinateRounding = 1000;
  Cases cases{
      {"rows", [](Maker& make) { return gather_and_scatter(make, {7, 64}, 0); }, 0},
      {"columns", [](Maker& make) { return gather_and_scatter(make, {3, 40}, 1); }, 0},
      {"vector", [](Maker& make) { return gather_and_scatter(make, {9}, 0); }, 0},
      {"boxes", roi_align, kCoordinateRounding},
      {"offsets_3", [](Maker& make) { return deform(make, 3); }, kCoordinateRounding},
      {"offsets_64", [](Maker& make) { return deform(make, 64); }, kCoordinateRounding},
  };
  using enum ops::GridSample::Mode;
  for (const auto mode : {Nearest, Linear, Cubic})
    cases.push_back({text("grid_", mode), [=](Maker& make) { return grid_sample(make, mode); }, kCoordinateRounding});
  return cases;
});

}  // namespace
}  // namespace convlite::test
