// A GPU's properties, and the checks around calls to the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "core/error.hpp"

namespace convlite::cuda {

/// Fails with CUDA's own description, and `action`, such as "launch a kernel".
void check(cudaError_t status, const char* action);

struct Card {
  int index = 0;
  std::string name;
  int capability = 0;  ///< 90 for compute capability 9.0.
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;
  int shared_bytes_per_multiprocessor = 0;
};

/// Fails with the cause where there is no driver or no such card.
int card_count();
const Card& card(int index);

/// Makes a card current for one scope, and leaves the caller's choice as it was.
class CardScope {
 public:
  explicit CardScope(int index);
  ~CardScope();
  CardScope(const CardScope&) = delete;
  CardScope& operator=(const CardScope&) = delete;

 private:
  int previous_ = -1;
  cudaStreamCaptureMode capture_mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace convlite::cuda
