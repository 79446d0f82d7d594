// What a device offers besides its kernels: memory, and streams that order work.
#pragma once

#include <cstddef>
#include <memory>

#include "core/tensor.hpp"

namespace convlite {

/// Every allocation is aligned to this many bytes.
inline constexpr size_t kAllocationAlignment = 256;

/// A source of memory, which users may replace. Callable from any thread.
class Allocator {
 public:
  virtual ~Allocator() = default;
  /// Never null, even for no bytes. The memory is released with the last copy of the pointer.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
};

std::shared_ptr<Allocator> host_allocator();

/// A row-major, uninitialised tensor. `place` says where `allocator`'s memory lives.
Tensor allocate_tensor(Allocator& allocator, const TensorType& type, Place place);

/// An ordered queue of work. On the CPU each call finishes before it returns. Closing it waits for its work.
class Stream {
 public:
  virtual ~Stream() = default;
  /// Copies between any two of host and device memory. Host memory must stay until `synchronize`.
  virtual void copy(const void* from, void* to, size_t bytes) = 0;
  /// Waits for all queued work, and reports its failure.
  virtual void synchronize() = 0;
  /// The `cudaStream_t`; null on the CPU.
  virtual void* native() const = 0;
  /// Makes later work on the native stream `other` wait for the work queued here so far.
  virtual void precede(void* other) = 0;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual Place place() const = 0;
  /// The processor's or card's product name.
  virtual std::string name() const = 0;
  virtual std::shared_ptr<Allocator> allocator() const = 0;
  /// Host memory that the device copies from and to at full speed.
  virtual std::shared_ptr<Allocator> pinned_allocator() const = 0;
  /// A stream of its own, or one over the caller's `native` stream, where null is CUDA's default stream.
  virtual std::unique_ptr<Stream> open_stream(std::optional<void*> native) const = 0;
};

std::shared_ptr<Device> host_device();

}  // namespace convlite
