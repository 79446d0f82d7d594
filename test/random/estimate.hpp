// The reference's results in float64, each with how far rounding can move it.
#pragma once

#include <valarray>

#include "trial.hpp"

namespace convlite::test {

using Reals = std::valarray<double>;

/// A result is wrong if it is further from the reference than this many times its error.
inline constexpr double kDeviations = 8;

/// A tensor's elements in row-major order. Integers are held as reals too.
struct Estimate {
  Shape shape;
  Reals value;
  /// The standard deviation, or more, of what a sound plan gives. It is zero for what is only moved.
  Reals error;
  /// The length of a sum that it comes from by arithmetic alone. What is added to it may be where that sum starts.
  double open_terms = 0;

  Tensor tensor(DType dtype = DType::F64) const;
};

/// One for each value of the graph, by its number. Every operator is taken to round its operands and its result to
/// the coarsest of their types and the precision, and to sum in float32. Errors then follow each operator's formula.
/// Gives nothing where no answer is promised: past the range of float16, or with a NaN or an infinity in a product.
std::optional<std::vector<Estimate>> estimate(const Trial& trial);

}  // namespace convlite::test
