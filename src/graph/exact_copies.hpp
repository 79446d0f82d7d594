// Lets a kernel say that its packed form of a constant loses nothing, so that the model need not keep both.
#pragma once

#include "graph/constants.hpp"

namespace convlite {

/// Pairs of host tensors of one type and shape: a part of the original, and then its copy. The parts cover it.
using ExactCopy = std::vector<Tensor>;

inline void note_exact_copy(Constants& constants, const Tensor& original, const std::function<ExactCopy()>& describe) {
  constants.derive("exact copy", {original}, describe);
}

/// Empty if no kernel has noted one. Notes that come later are ignored.
inline ExactCopy find_exact_copy(Constants& constants, const Tensor& original) {
  return constants.derive("exact copy", {original}, [] { return ExactCopy{}; });
}

}  // namespace convlite
