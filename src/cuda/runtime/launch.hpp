// How every kernel is launched: directly, or into the graph that a plan runs as.
#pragma once

#include <driver_types.h>
#include <vector_types.h>

#include <functional>

#include "core/device.hpp"

namespace convlite::cuda {

struct LaunchShape {
  dim3 grid;
  dim3 block;
  int shared_bytes = 0;  ///< Dynamic. More than 48 KB needs `allow_shared_memory`.
  int cluster = 1;       ///< Blocks along x.
};

struct KernelCall {
  const void* function;
  LaunchShape shape;
  const void* parameters;
  size_t parameter_bytes;
};

/// Every stream that a CUDA kernel is given is one of these.
class KernelStream : public Stream {
 public:
  virtual void submit(const KernelCall& call) = 0;
  /// For another library's kernels, which `enqueue` puts on the stream that it is given.
  virtual void submit_foreign(const std::function<void(cudaStream_t)>& enqueue) = 0;
};

/// A kernel takes one struct. It may start before the kernel ahead of it has finished, so each of its threads calls
/// `ptx::join_chain` before it touches anything but constants. A `Launch` makes the same calls of this function, with
/// the same shapes, whatever its addresses are, and uses its stream for nothing else.
template <class Parameters>
void launch(Stream& stream, void (*kernel)(Parameters), const LaunchShape& shape, const Parameters& parameters) {
  static_cast<KernelStream&>(stream).submit(
      {reinterpret_cast<const void*>(kernel), shape, &parameters, sizeof parameters});
}

/// Lets `kernel` use all the dynamic shared memory that the card gives a block. Call it while preparing.
void allow_shared_memory(const void* kernel, Place place);

/// How many blocks of `kernel` one multiprocessor holds at once.
int resident_blocks(const void* kernel, int threads, int shared_bytes, Place place);

}  // namespace convlite::cuda
