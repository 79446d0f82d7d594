#include "cuda/kernels/table.hpp"

namespace convlite::cuda {

std::vector<Kernel> general_kernels() {
  return {kCopyKernel,     kUnaryKernel,  kBinaryKernel,  kSelectKernel, kPoolKernel,
          kResampleKernel, kReduceKernel, kSoftmaxKernel, kAnyTypeKernel};
}

}  // namespace convlite::cuda
