// cuBLAS, opened on first need. The library works without it.
#pragma once

#include "core/dtype.hpp"
#include "cuda/runtime/card.hpp"

namespace convlite::cuda {

/// A batch of column-major matrices, as BLAS sees them.
struct BlasMatrix {
  bool is_transposed = false;
  int leading = 0;
  int64_t batch_stride = 0;
};

/// c = a·b in a 16-bit type, with sums in float32.
struct BlasProduct {
  DType dtype = DType::F16;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int batches = 1;
  BlasMatrix a;
  BlasMatrix b;
  BlasMatrix c;
};

inline constexpr size_t kBlasWorkspaceBytes = size_t{32} << 20;

/// Whether libcublas.so.13, or the file that CONVLITE_CUBLAS names, could be opened for this card.
bool has_cublas(int card_index);

void multiply_with_cublas(int card_index, const BlasProduct& product, const void* a, const void* b, void* c,
                          void* workspace, cudaStream_t stream);

}  // namespace convlite::cuda
