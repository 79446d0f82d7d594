#include "ops/matmul.hpp"

#include <cmath>

#include "case.hpp"
#include "graph/expr.hpp"
#include "ops/contraction.hpp"

namespace convlite::test {
namespace {

using build::Expr;
using Activation = ops::Function::Kind;

/// [batch, rows, columns], which lies in memory as it is or transposed.
Expr matrices(Maker& make, int64_t batch, int64_t rows, int64_t columns, bool transposed,
              Memory memory = Memory::RowMajor) {
  const Expr x(make.graph,
               make.input(transposed ? Shape{batch, columns, rows} : Shape{batch, rows, columns}, -1, 1, memory));
  return transposed ? x.transpose({0, 2, 1}) : x;
}

Values with_epilogue(Maker& make, int64_t rows, int64_t depth, int64_t columns) {
  const ops::MatMul op{{{Activation::Silu}, {Activation::LeakyRelu, 0.5F}}};
  const Value a = make.input({2, rows, depth});
  const Value b = make.input({2, depth, columns});
  const Value residual = make.input({2, rows, columns});
  return {make.graph.add(op, {a, b, make.input({columns}), make.constant({columns}, 0.5, 1), residual}),
          make.graph.add(op, {a, b, {}, {}, matrices(make, 2, rows, columns, true).value()})};
}

Values special_values(Maker& make) {
  const Value a = make.input(
      Tensor::from_reals({make.dtype, {4, 2}}, std::vector<double>{1, INFINITY, -INFINITY, 2, NAN, 1, 3, 0.1}));
  const Value b = make.input(Tensor::from_reals({make.dtype, {2, 3}}, std::vector<double>{1, 0.3, 0, 2, -0.7, 1}));
  return {build::matmul(make.graph, a, b)};
}

Values other_types(Maker& make) {
  Values results;
  for (const DType dtype : {DType::I32, DType::U64, DType::F64}) {
    const auto input = [&](const Shape& shape) { return make.input(make.random({dtype, shape}, -1e5, 1e5)); };
    results.push_back(build::matmul(make.graph, input({2, 5, 7}), input({7, 3})));
    if (dtype == DType::F64) {
      results.push_back(make.graph.add(ops::MatMul{{{Activation::Relu}}},
                                       {input({4, 6}), input({6, 3}), input({3}), input({3}), input({4, 3})}));
    }
  }
  return results;
}

/// A filter gradient, and a locally connected layer, over the 3 by 3 windows of a picture.
Values over_windows(Maker& make, const Shape& shape, int64_t filters, Memory memory) {
  const int64_t height = (shape[2] - 3) / 2 + 1;
  const int64_t width = shape[3] - 4;
  const Expr x(make.graph, make.input(shape, -1, 1, memory));
  const Expr windows =
      build::make(ops::Windows{2, height, 2, 3, 1}, {build::make(ops::Windows{3, width, 1, 3, 2}, {x})});
  const Expr gradient(make.graph, make.input({shape[0], filters, height, width}, -1, 1, memory));
  const Expr banks(make.graph, make.input({height, width, filters, 3, 3, shape[1]}));
  return {build::make(ops::Contract{0, 3}, {gradient.transpose({1, 0, 2, 3}), windows.transpose({0, 2, 4, 3, 5, 1})})
              .value(),
          build::make(ops::Contract{2, 3, 0.5F, true}, {banks, windows.transpose({2, 4, 3, 5, 1, 0})}).value()};
}

Cases make_cases() {
  Cases cases{{"special_values", special_values, 2}, {"other_types", other_types, 7, true}};
  const auto add = [&](const std::string& name, int64_t batch, int64_t rows, int64_t depth, int64_t columns,
                       Memory memory = Memory::RowMajor) {
    cases.push_back(
        {name,
         [=](Maker& make) {
           Values results;
           for (const bool transposed_a : {false, true}) {
             for (const bool transposed_b : {false, true}) {
               const Expr a = matrices(make, batch, rows, depth, transposed_a, memory);
               const Expr product = build::matmul(a, matrices(make, batch, depth, columns, transposed_b, memory));
               results.push_back((transposed_a && transposed_b ? product.transpose({0, 2, 1}) : product).value());
             }
           }
           return results;
         },
         std::max<int64_t>(depth, 1)});
  };
  add("one_element", 1, 1, 1, 1);
  add("no_depth", 1, 3, 0, 5);
  add("aligned", 1, 136, 168, 144);
  add("odd", 3, 67, 37, 131);
  add("unaligned", 2, 16, 32, 24, Memory::Unaligned);
  add("one_row", 2, 1, 200, 72);
  add("one_column", 2, 72, 200, 1);
  add("deep", 2, 24, 2008, 40);
  add("deep_and_odd", 1, 5, 1501, 19);

  cases.push_back({"partial_vectors",
                   [](Maker& make) -> Values {
                     const auto part = [&](bool transposed) {
                       return matrices(make, 2, 48, 48, transposed).slice(1, 0, 43).slice(2, 0, 43);
                     };
                     return {build::matmul(part(false), part(true)).value(),
                             build::matmul(part(true), part(false)).value()};
                   },
                   43});
  cases.push_back({"broadcast_batches",
                   [](Maker& make) -> Values {
                     return {build::matmul(make.graph, make.input({2, 1, 9, 16}), make.input({3, 16, 8}))};
                   },
                   16});
  cases.push_back({"epilogue", [](Maker& make) { return with_epilogue(make, 33, 24, 72); }, 24});
  cases.push_back({"deep_epilogue", [](Maker& make) { return with_epilogue(make, 7, 1000, 13); }, 1000});
  cases.push_back({"windows_of_pixels",
                   [](Maker& make) { return over_windows(make, {8, 16, 11, 24}, 24, Memory::ChannelsLast); }, 800});
  cases.push_back(
      {"windows_of_planes", [](Maker& make) { return over_windows(make, {3, 5, 7, 9}, 7, Memory::RowMajor); }, 45});
  return cases;
}

const Family kFamily("matmul", make_cases);

}  // namespace
}  // namespace convlite::test
