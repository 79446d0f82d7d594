// Gathers, scatters, rankings and running sums.
#include "ops/indexing.hpp"

#include <cmath>

#include "case.hpp"
#include "graph/expr.hpp"

namespace convlite::test {
namespace {

using build::Expr;
using Combine = ops::Scatter::Kind;

constexpr std::array kOtherTypes{DType::U8, DType::I16, DType::I32, DType::I64, DType::U64, DType::F64, DType::Bool};

Expr input(Maker& make, const TensorType& type, double low, double high, Memory memory = Memory::RowMajor) {
  return {make.graph, make.input(make.random(type, low, high), memory)};
}

/// Some count from the end, and some lie outside an axis of `size`.
Expr indices(Maker& make, const Shape& shape, int64_t size) {
  return input(make, {DType::I64, shape}, -1.2 * double(size), 1.2 * double(size));
}

Values gather(Maker& make, DType dtype, const Shape& shape, int axis, int64_t count, Memory memory = Memory::RowMajor) {
  const Expr data = input(make, {dtype, shape}, -100, 100, memory);
  return {build::make(ops::Gather{axis}, {data, indices(make, shape.with(axis, count), shape[axis])}).value(),
          data.take(axis, indices(make, {count}, shape[axis])).value()};
}

Values scatter(Maker& make, DType dtype, Combine kind, const Shape& shape, int axis, int64_t count) {
  const double bound = is_float(dtype) ? 1 : 9;
  const Shape updates = shape.with(axis, count);
  const Expr data = input(make, {dtype, shape}, -bound, bound);
  const Expr values = input(make, {dtype, updates}, -bound, bound);
  const Expr shared = indices(make, {count}, shape[axis]).along(axis, shape.rank()).expand(updates);
  return {build::make(ops::Scatter{kind, axis}, {data, indices(make, updates, shape[axis]), values}).value(),
          build::make(ops::Scatter{kind, axis}, {data, shared, values}).value()};
}

Values rank(Expr x, int axis, int64_t count) {
  return {build::make(ops::TopK{axis, count, true}, {x}).value(),
          build::make(ops::TopK{axis, count, false}, {x}).value()};
}

Values rank_special_values(Maker& make) {
  const std::vector<double> values{1, NAN, -0.0, INFINITY, 0, -INFINITY, -NAN, 1, -0.0, -3};
  const Expr x(make.graph, make.input(Tensor::from_reals({make.dtype, {10}}, values)));
  Values outputs = rank(x, 0, 10);
  for (const Value best : rank(x, 0, 1)) outputs.push_back(best);
  return outputs;
}

void add_rankings(Cases& cases) {
  struct Ranking {
    Shape shape;
    int axis;
    int64_t count;
    Memory memory = Memory::RowMajor;
  };
  for (const Ranking& each : std::vector<Ranking>{{{3, 1000}, 1, 1},
                                                  {{2, 21, 9, 11}, 1, 1, Memory::ChannelsLast},
                                                  {{2, 21, 9, 11}, 1, 1},
                                                  {{5, 33, 3}, 1, 7},
                                                  {{2, 257}, 1, 257},
                                                  {{20011}, 0, 300},
                                                  {{5003}, 0, 5003}}) {
    cases.push_back({text("top_", each.count, "_of_", each.shape[each.axis], "_", each.memory),
                     [=](Maker& make) {
                       return rank(input(make, {make.dtype, each.shape}, -9, 9, each.memory), each.axis, each.count);
                     },
                     0});
  }
  cases.push_back({"top_special_values", rank_special_values, 0});
}

void add_other_types(Cases& cases, DType dtype) {
  const auto add = [&](std::string_view name, std::function<Values(Maker&)> build) {
    cases.push_back({text(name, "_", dtype), std::move(build), is_float(dtype) ? 1 : 0, true});
  };
  add("gather", [=](Maker& make) { return gather(make, dtype, {3, 17, 5}, 1, 9); });
  add("scatter", [=](Maker& make) { return scatter(make, dtype, Combine::Replace, {3, 17, 5}, 1, 9); });
  add("scatter_add", [=](Maker& make) { return scatter(make, dtype, Combine::Add, {7, 5}, 0, 19); });
  add("top", [=](Maker& make) { return rank(input(make, {dtype, {3, 70}}, -9, 9), 1, 20); });
  if (dtype == DType::Bool) return;
  add("cumsum", [=](Maker& make) -> Values {
    return {build::make(ops::CumSum{1}, {input(make, {dtype, {2, 300}}, -9, 9)}).value()};
  });
}

const Family kFamily("indexing", [] {
  Cases cases{
      {"gather_rows", [](Maker& make) { return gather(make, make.dtype, {50, 67}, 0, 13); }, 0},
      {"gather_columns", [](Maker& make) { return gather(make, make.dtype, {5, 67}, 1, 130); }, 0},
      {"gather_channels_last",
       [](Maker& make) { return gather(make, make.dtype, {2, 9, 5, 7}, 2, 8, Memory::ChannelsLast); }, 0},
      {"gather_from_nothing", [](Maker& make) { return gather(make, make.dtype, {0, 3}, 0, 2); }, 0},
      {"scatter_nothing", [](Maker& make) { return scatter(make, make.dtype, Combine::Replace, {4, 3}, 0, 0); }, 0},
      {"scatter_long", [](Maker& make) { return scatter(make, make.dtype, Combine::Replace, {3000}, 0, 2500); }, 0},
  };
  for (const Combine kind : {Combine::Replace, Combine::Add, Combine::Mul, Combine::Min, Combine::Max}) {
    cases.push_back({text("scatter_kind_", kind),
                     [=](Maker& make) { return scatter(make, make.dtype, kind, {3, 11, 37}, 1, 14); }, 4});
  }
  for (const int axis : {0, 1, 2}) {
    cases.push_back(
        {text("cumsum_axis_", axis),
         [=](Maker& make) -> Values { return {make.graph.add(ops::CumSum{axis}, {make.input({3, 37, 130}, 0, 1)})}; },
         130});
  }
  add_rankings(cases);
  for (const DType dtype : kOtherTypes) add_other_types(cases, dtype);
  return cases;
});

}  // namespace
}  // namespace convlite::test
