// Programmatic dependent launch: a kernel starts early, and waits where it first needs the one before it.
#pragma once

namespace convlite::cuda::ptx {

/// Lets the next kernel start, once every block of this one has called it.
__device__ inline void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Returns when the kernel before has finished and its writes are visible.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Both of the above. What earlier kernels wrote must then be read by plain loads: `__ldg` and `const __restrict__`
/// promise memory that never changes while this kernel lives, and their loads may move above the wait.
__device__ inline void join_chain() {
  release_next_kernel();
  await_previous_kernel();
}

}  // namespace convlite::cuda::ptx
