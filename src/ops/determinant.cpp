#include "ops/determinant.hpp"

#include <cmath>

#include "core/axes.hpp"

namespace convlite::ops {
namespace {

using Rows = std::vector<std::vector<double>>;

double eliminate(Rows rows) {
  double product = 1;
  for (size_t step = 0; step < rows.size(); ++step) {
    const auto magnitude = [&](const std::vector<double>& row) { return std::abs(row[step]); };
    const auto remaining = std::span(rows).subspan(step);
    if (const auto largest = std::ranges::max_element(remaining, {}, magnitude); largest != remaining.begin()) {
      std::swap(*largest, rows[step]);
      product = -product;
    }
    const std::vector<double>& pivot = rows[step];
    if (pivot[step] == 0) return 0;
    product *= pivot[step];
    for (std::vector<double>& row : remaining.subspan(1)) {
      const double factor = row[step] / pivot[step];
      for (size_t column = step; column < row.size(); ++column) row[column] -= factor * pivot[column];
    }
  }
  return product;
}

}  // namespace

Types Determinant::infer(InputTypes in) {
  const Shape& shape = in[0].shape;
  require(is_float(in[0].dtype) && shape.rank() >= 2 && shape[shape.rank() - 2] == shape.back(), "input is ", in[0],
          ", not square matrices of floats");
  if (shape.back() > kLargestSide) fail(ErrorCode::Unsupported, "a matrix is limited to ", kLargestSide, " rows");
  return {{in[0].dtype, shape.sub(0, shape.rank() - 2)}};
}

void Determinant::reference(const Tensors& in, const Tensors& out) {
  const int64_t side = in[0].shape.back();
  for_each_index(out[0].shape, [&](const Shape& matrix) {
    Rows rows(side);
    for_each_index({side, side}, [&](const Shape& at) { rows[at[0]].push_back(in[0].real(joined(matrix, at))); });
    out[0].set_real(matrix, eliminate(std::move(rows)));
  });
}

}  // namespace convlite::ops
