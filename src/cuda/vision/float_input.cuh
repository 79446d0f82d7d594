// An input of any float type and strides.
#pragma once

#include "cuda/runtime/numbers.cuh"
#include "graph/kernel.hpp"

namespace convlite::cuda {

/// Up to four axes. `data` is set for each run, and is null for an absent input.
struct FloatInput {
  explicit FloatInput(const Operand& operand) : dtype(operand.dtype) {
    std::copy(operand.strides.begin(), operand.strides.end(), strides);
  }
  __device__ float operator()(int i, int j, int k = 0, int l = 0) const {
    return load_float(data, dtype, i * strides[0] + j * strides[1] + k * strides[2] + l * strides[3]);
  }

  const void* data = nullptr;
  DType dtype;
  int64_t strides[4] = {};
};

}  // namespace convlite::cuda
