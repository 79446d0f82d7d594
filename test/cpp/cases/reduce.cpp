#include <cmath>

#include "case.hpp"

namespace convlite::test {
namespace {

using ops::Reduce;
using ops::Softmax;

Values reductions(Graph& graph, Value x, int axis) {
  Values results;
  for (const Reduce::Kind kind : {Reduce::Kind::Sum, Reduce::Kind::Mean, Reduce::Kind::Max, Reduce::Kind::Min}) {
    results.push_back(graph.add(Reduce{kind, axis}, {x}));
  }
  return results;
}

Values special_lines(Maker& make) {
  const std::vector<double> values{1,   NAN,  2,         3,         INFINITY,  1,        -INFINITY,
                                   0.5, 2,    -INFINITY, -INFINITY, -INFINITY, INFINITY, -INFINITY,
                                   1,   9984, 9984,      -9984,     -992,      -996,     -1000};
  const Value rows = make.input(Tensor::from_reals({make.dtype, {7, 3}}, values));
  Values results = reductions(make.graph, rows, 1);
  results.push_back(make.graph.add(Softmax{1}, {rows}));
  results.push_back(make.graph.add(Softmax{1, 1, true}, {rows}));
  return results;
}

Values other_types(Maker& make) {
  Values results;
  for (const DType dtype : {DType::U8, DType::I8, DType::I32, DType::U64, DType::I64, DType::F64}) {
    for (const Shape& shape : {Shape{3, 5}, Shape{2, 70}}) {
      const Value x = make.input(make.random({dtype, shape}, is_signed_integer(dtype) ? -90 : 1, 120));
      for (const Value result : reductions(make.graph, x, 1)) results.push_back(result);
      results.push_back(make.graph.add(Reduce{Reduce::Kind::Product, 0}, {x}));
    }
  }
  const Value truths = make.input(Tensor::from_integers({DType::Bool, {3, 2}}, std::vector<int64_t>{0, 0, 0, 1, 1, 1}));
  for (const Reduce::Kind kind : {Reduce::Kind::Max, Reduce::Kind::Min})
    results.push_back(make.graph.add(Reduce{kind, 1}, {truths}));
  return results;
}

Cases make_cases() {
  Cases cases{{"special_values", special_lines, 4}, {"other_types", other_types, 1, true}};
  const auto add = [&](const std::string& name, const Shape& shape, int axis, Memory memory = Memory::RowMajor) {
    cases.push_back({"reduce_" + name,
                     [=](Maker& make) { return reductions(make.graph, make.input(shape, -0.5, 1, memory), axis); },
                     shape[axis]});
    cases.push_back({"softmax_" + name,
                     [=](Maker& make) -> Values {
                       const Value x = make.input(shape, -2, 2, memory);
                       const Value logarithm = make.graph.add(Softmax{axis, 0.5F, true}, {x});
                       // The shares of a very long line are subnormal in float16.
                       if (shape[axis] > 2000 && make.dtype == DType::F16) return {logarithm};
                       return {make.graph.add(Softmax{axis}, {x}), logarithm};
                     },
                     16 + shape[axis]});
  };
  add("one_element", {1}, 0);
  add("single_positions", {5, 1, 9}, 1);
  add("short_rows", {301, 3}, 1);
  add("classes", {2, 1000}, 1);
  add("odd_rows", {3, 7, 197}, 2);
  add("unaligned_rows", {9, 64}, 1, Memory::Unaligned);
  add("many_rows", {1200, 264}, 1);
  add("long_row", {100003}, 0);
  add("long_aligned_rows", {2, 80000}, 1);
  add("columns", {2, 49, 72}, 1);
  add("odd_columns", {3, 21, 67}, 1);
  add("unaligned_columns", {5, 21}, 0);
  add("three_columns", {700, 3}, 0);
  add("long_columns", {2, 5000, 24}, 1);
  add("channels_of_pixels", {2, 19, 5, 6}, 1, Memory::ChannelsLast);
  add("rows_of_pixels", {2, 16, 11, 6}, 2, Memory::ChannelsLast);

  cases.push_back({"global_average",
                   [](Maker& make) -> Values {
                     return {build::reduce(make.graph, Reduce::Kind::Mean,
                                           make.input({1, 2048, 7, 7}, 0, 1, Memory::ChannelsLast), {2, 3})};
                   },
                   49});
  cases.push_back({"product",
                   [](Maker& make) -> Values {
                     const Value x = make.input({37, 40}, 0.8, 1.25);
                     return {make.graph.add(Reduce{Reduce::Kind::Product, 0}, {x}),
                             make.graph.add(Reduce{Reduce::Kind::Product, 1}, {x})};
                   },
                   40});
  cases.push_back({"backwards",
                   [](Maker& make) {
                     return reductions(make.graph, build::slice(make.graph, make.input({6, 90}), 1, 89, 45, -2), 1);
                   },
                   45});
  cases.push_back({"empty_axis", [](Maker& make) { return reductions(make.graph, make.input({3, 0}), 1); }, 0});
  return cases;
}

const Family kFamily("reduce", make_cases);

}  // namespace
}  // namespace convlite::test
