// The way to cuBLAS, for kernels whose problem is sometimes a plain product of matrices.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cuda {

/// For a 16-bit `MatMul` with no epilogue. None unless it is large, BLAS can describe it, and cuBLAS is installed.
std::optional<Launch> prepare_in_cublas(const Problem& problem, Workshop& workshop);

}  // namespace convlite::cuda
