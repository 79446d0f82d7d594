#include <cstdlib>

#include "cuda/runtime/probe.hpp"

namespace convlite::cuda {
namespace {

__global__ void probe() {}

}  // namespace

int compiled_capability(const Card& card) {
  const CardScope scope(card.index);
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, probe), text("load this build's kernels on ", card.name).c_str());
  return attributes.ptxVersion;
}

int usable_capability(const Card& card) {
  return std::getenv("CONVLITE_CUDA_BASELINE") != nullptr ? kOldestCapability : compiled_capability(card);
}

}  // namespace convlite::cuda
