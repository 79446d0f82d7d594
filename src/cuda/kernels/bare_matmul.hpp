// The way to cuBLAS, for kernels whose problem is sometimes a plain product of matrices.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cuda {

/// From where on cuBLAS is faster than the caller's own kernel.
struct LargeProduct {
  double multiplies;
  int side;  ///< The shortest of the three.
};

/// For a 16-bit `MatMul` with no epilogue. None unless it is large, BLAS can describe it, and cuBLAS is installed.
std::optional<Launch> prepare_in_cublas(const Problem& problem, const LargeProduct& least, Workshop& workshop);

}  // namespace convlite::cuda
