// The three passes of a pointwise layer are plain products of matrices, of which cuBLAS takes the large ones.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cuda {

/// For a `Conv` or a `FilterGradient` with channels-last inputs. None where that is not such a product.
std::optional<Launch> prepare_pointwise_in_cublas(const Problem& problem, Workshop& workshop);

}  // namespace convlite::cuda
