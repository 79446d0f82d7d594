#include "cuda/runtime/device.hpp"

#include <array>

#include "cuda/backend.hpp"
#include "cuda/runtime/exit.hpp"
#include "cuda/runtime/memory.hpp"

namespace convlite::cuda {
namespace {

class CudaStream final : public KernelStream {
 public:
  CudaStream(int index, bool overlap, std::optional<void*> native, bool waits)
      : index_(index),
        overlap_(overlap),
        owned_(!native),
        waits_(waits),
        stream_(static_cast<cudaStream_t>(native.value_or(nullptr))) {
    const CardScope scope(index_);
    if (owned_) check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
  }
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;

  ~CudaStream() override {
    release_on(index_, [&] {
      // The caller may have destroyed its stream by now, while work is still queued on it.
      if (waits_) owned_ ? cudaStreamSynchronize(stream_) : cudaDeviceSynchronize();
      if (owned_) cudaStreamDestroy(stream_);
      if (event_ != nullptr) cudaEventDestroy(event_);
    });
  }

  void copy(const void* from, void* to, size_t bytes) override {
    const CardScope scope(index_);
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "copy memory");
  }

  void synchronize() override {
    const CardScope scope(index_);
    check(cudaStreamSynchronize(stream_), "finish its work");
  }

  void* native() const override { return stream_; }

  void precede(void* other) override {
    if (other == stream_) return;
    const CardScope scope(index_);
    if (event_ == nullptr) check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "create an event");
    check(cudaEventRecord(event_, stream_), "record an event");
    check(cudaStreamWaitEvent(static_cast<cudaStream_t>(other), event_), "order two streams");
  }

  void submit_foreign(const std::function<void(cudaStream_t)>& enqueue) override {
    const CardScope scope(index_);
    enqueue(stream_);
  }

  void submit(const KernelCall& call) override {
    // A launch needs nothing of a scope but the card, and the rest is a noticeable part of a tiny call.
    const Visit visit;
    int current = -1;
    std::optional<CardScope> scope;
    if (cudaGetDevice(&current) != cudaSuccess || current != index_) scope.emplace(index_);
    std::array<cudaLaunchAttribute, 2> attributes{};
    unsigned count = 0;
    if (overlap_) {
      attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attributes[count++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (call.shape.cluster > 1) {
      attributes[count].id = cudaLaunchAttributeClusterDimension;
      attributes[count++].val.clusterDim = {unsigned(call.shape.cluster), 1, 1};
    }
    const cudaLaunchConfig_t config{call.shape.grid, call.shape.block,  size_t(call.shape.shared_bytes),
                                    stream_,         attributes.data(), count};
    void* argument = const_cast<void*>(call.parameters);
    check(cudaLaunchKernelExC(&config, call.function, &argument), "launch a kernel");
  }

 private:
  int index_;
  bool overlap_;
  bool owned_;
  bool waits_;  // As it closes.
  cudaStream_t stream_;
  cudaEvent_t event_ = nullptr;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(const Card& card, bool overlap) : card_(card), overlap_(overlap) {}

  Place place() const override { return {Place::Kind::Cuda, card_.index}; }
  std::string name() const override { return card_.name; }
  std::shared_ptr<Allocator> allocator() const override { return make_device_allocator(card_.index); }
  std::shared_ptr<Allocator> pinned_allocator() const override { return make_pinned_allocator(card_.index); }
  std::unique_ptr<Stream> open_stream(std::optional<void*> native) const override {
    return std::make_unique<CudaStream>(card_.index, overlap_, native, true);
  }
  std::unique_ptr<Stream> borrow(void* native) const {
    return std::make_unique<CudaStream>(card_.index, overlap_, native, false);
  }

 private:
  const Card& card_;
  bool overlap_;
};

}  // namespace

std::shared_ptr<Device> make_device(const Card& card, bool overlap) {
  return std::make_shared<CudaDevice>(card, overlap);
}

std::unique_ptr<Stream> borrow_stream(const Device& gpu, void* native) {
  return static_cast<const CudaDevice&>(gpu).borrow(native);
}

void allow_shared_memory_beside_cache(const void* kernel, Place place) {
  const CardScope scope(place.index);
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
  const int bytes = card(place.index).shared_bytes_per_block - int(attributes.sharedSizeBytes);
  if (attributes.maxDynamicSharedSizeBytes == bytes) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes), "reserve shared memory");
}

void allow_shared_memory(const void* kernel, Place place) {
  allow_shared_memory_beside_cache(kernel, place);
  const CardScope scope(place.index);
  // Neighbours in a chain share a multiprocessor only if they agree on how its memory is divided.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared),
        "reserve shared memory");
}

int resident_blocks(const void* kernel, int threads, int shared_bytes, Place place) {
  const CardScope scope(place.index);
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes), "load a kernel");
  return blocks;
}

}  // namespace convlite::cuda
