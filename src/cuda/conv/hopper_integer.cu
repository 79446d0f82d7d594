// The Hopper convolution kernels on 8-bit operands, compiled apart from the float ones.
#include "cuda/conv/hopper_kernel.cuh"
#include "cuda/conv/integer_epilogue.cuh"

namespace convlite::cuda {

HopperKernel integer_hopper_kernel(int columns) { return hopper_kernel_of<uint8_t>(columns); }

}  // namespace convlite::cuda
