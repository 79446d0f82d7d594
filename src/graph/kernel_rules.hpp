// The commonest forms of a kernel's `accepts` and `format`.
#pragma once

#include "graph/kernel.hpp"

namespace convlite {

template <Operator T>
bool is_op(const Problem& problem) {
  return problem.op.as<T>() != nullptr;
}

/// Every operand is row-major but those listed, which may have any strides.
template <int... kStrided>
Format dense_except(const Problem& /*problem*/, int index) {
  return {((index == kStrided) || ...) ? Format::Any : Format::RowMajor};
}

}  // namespace convlite
