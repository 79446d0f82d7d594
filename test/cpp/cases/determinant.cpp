// Determinants, and the pivoting that they need.
#include "ops/determinant.hpp"

#include "case.hpp"

namespace convlite::test {
namespace {

/// An exchange of rows, a singular matrix, and one that has a zero where elimination would start.
Values pivots(Maker& make) {
  constexpr std::array<double, 27> kElements{0, 1, 0, 1, 0, 0, 0, 0, 1, 1, 2, 4, 2, 4,
                                             8, 1, 0, 1, 0, 2, 1, 4, 1, 0, 2, 2, 4};
  return {make.graph.add(ops::Determinant{}, {make.input(Tensor::from_reals({make.dtype, {3, 3, 3}}, kElements))})};
}

Values transposed(Maker& make) {
  return {make.graph.add(ops::Determinant{}, {build::transpose(make.graph, make.input({4, 3, 4, 5}), {3, 1, 2, 0})})};
}

const Family kFamily("determinant", [] {
  Cases cases{{"pivots", pivots, 0}, {"transposed", transposed}};
  for (const Shape& shape : {Shape{1, 1}, Shape{2, 0, 0}, Shape{300, 3, 3}, Shape{2, 64, 64}}) {
    const double bound = shape.back() > 3 ? 0.36 : 1;  // Which keeps a large matrix's determinant near one.
    const auto build = [=](Maker& make) -> Values {
      return {make.graph.add(ops::Determinant{}, {make.input(shape, -bound, bound)})};
    };
    cases.push_back({text("side_", shape.back()), build});
  }
  return cases;
});

}  // namespace
}  // namespace convlite::test
