// The few functions of the CUDA driver that its runtime does not offer.
#pragma once

#include <cuda.h>

#include "cuda/runtime/card.hpp"

namespace convlite::cuda {

/// The driver is found through the runtime, so that the library loads without one.
template <class Function>
Function* driver_function(const char* name) {
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault), "reach its driver");
  if (address == nullptr) fail(ErrorCode::Device, "the CUDA driver lacks ", name);
  return reinterpret_cast<Function*>(address);
}

}  // namespace convlite::cuda
