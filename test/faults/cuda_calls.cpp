// Stands between the library and CUDA. The linker diverts each function that has a wrapper here.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "injection.hpp"

using namespace convlite::faults;

namespace {

/// A call that may run out of memory, and otherwise makes so many objects. Both interfaces share these two statuses.
template <class Status, class... Arguments>
Status request(int objects, Status (*real)(Arguments...), std::type_identity_t<Arguments>... arguments) {
  static_assert(int(cudaErrorMemoryAllocation) == int(CUDA_ERROR_OUT_OF_MEMORY));
  const Status status = fails(Request::Device) ? Status(cudaErrorMemoryAllocation) : real(arguments...);
  if (status == Status{}) count_device_objects(objects);
  return status;
}

template <class Status, class... Arguments>
Status release(Status (*real)(Arguments...), std::type_identity_t<Arguments>... arguments) {
  const Status status = real(arguments...);
  if (status == Status{}) count_device_objects(-1);
  return status;
}

/// Keeps the driver's function at `address`, and puts `body`, which takes that first, in its place.
template <class Body, class... Arguments>
void divert(void** address, CUresult (* /*declared*/)(Arguments...), Body /*body*/) {
  static auto* const real = reinterpret_cast<CUresult (*)(Arguments...)>(*address);
  *address = reinterpret_cast<void*>(+[](Arguments... arguments) { return Body{}(real, arguments...); });
}

constexpr auto kTakes = [](auto real, auto... arguments) { return request(1, real, arguments...); };
constexpr auto kNeeds = [](auto real, auto... arguments) { return request(0, real, arguments...); };
constexpr auto kReleases = [](auto real, auto... arguments) { return release(real, arguments...); };

void divert_paging(std::string_view name, void** address) {
  if (name == "cuMemAddressReserve") divert(address, decltype(&cuMemAddressReserve){}, kTakes);
  if (name == "cuMemAddressFree") divert(address, decltype(&cuMemAddressFree){}, kReleases);
  if (name == "cuMemCreate") divert(address, decltype(&cuMemCreate){}, kTakes);
  if (name == "cuMemRelease") divert(address, decltype(&cuMemRelease){}, kReleases);
  if (name == "cuMemSetAccess") divert(address, decltype(&cuMemSetAccess){}, kNeeds);
  // One call unmaps what several mapped, so each mebibyte counts as an object.
  if (name == "cuMemMap") {
    divert(address, decltype(&cuMemMap){}, [](auto real, CUdeviceptr start, size_t bytes, auto... rest) {
      return request(int(bytes >> 20), real, start, bytes, rest...);
    });
  }
  if (name == "cuMemUnmap") {
    divert(address, decltype(&cuMemUnmap){}, [](auto real, CUdeviceptr start, size_t bytes) {
      const CUresult status = real(start, bytes);
      if (status == CUDA_SUCCESS) count_device_objects(-int(bytes >> 20));
      return status;
    });
  }
}

}  // namespace

#define REAL(name) extern "C" decltype(name) __real_##name

REAL(cudaGetDriverEntryPointByVersion);
extern "C" cudaError_t __wrap_cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned version,
                                                               uint64_t flags, cudaDriverEntryPointQueryResult* found) {
  const cudaError_t status = __real_cudaGetDriverEntryPointByVersion(name, address, version, flags, found);
  if (status == cudaSuccess) divert_paging(name, address);
  return status;
}

REAL(cudaMalloc);
extern "C" cudaError_t __wrap_cudaMalloc(void** memory, size_t bytes) {
  return request(1, __real_cudaMalloc, memory, bytes);
}

REAL(cudaFree);
extern "C" cudaError_t __wrap_cudaFree(void* memory) { return release(__real_cudaFree, memory); }

REAL(cudaHostAlloc);
extern "C" cudaError_t __wrap_cudaHostAlloc(void** memory, size_t bytes, unsigned flags) {
  return request(1, __real_cudaHostAlloc, memory, bytes, flags);
}

REAL(cudaFreeHost);
extern "C" cudaError_t __wrap_cudaFreeHost(void* memory) { return release(__real_cudaFreeHost, memory); }

REAL(cudaStreamCreateWithFlags);
extern "C" cudaError_t __wrap_cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return request(1, __real_cudaStreamCreateWithFlags, stream, flags);
}

REAL(cudaStreamDestroy);
extern "C" cudaError_t __wrap_cudaStreamDestroy(cudaStream_t stream) {
  return release(__real_cudaStreamDestroy, stream);
}

REAL(cudaEventCreate);
extern "C" cudaError_t __wrap_cudaEventCreate(cudaEvent_t* event) { return request(1, __real_cudaEventCreate, event); }

REAL(cudaEventCreateWithFlags);
extern "C" cudaError_t __wrap_cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return request(1, __real_cudaEventCreateWithFlags, event, flags);
}

REAL(cudaEventDestroy);
extern "C" cudaError_t __wrap_cudaEventDestroy(cudaEvent_t event) { return release(__real_cudaEventDestroy, event); }

REAL(cudaGraphCreate);
extern "C" cudaError_t __wrap_cudaGraphCreate(cudaGraph_t* graph, unsigned flags) {
  return request(1, __real_cudaGraphCreate, graph, flags);
}

REAL(cudaStreamEndCapture);
extern "C" cudaError_t __wrap_cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return request(1, __real_cudaStreamEndCapture, stream, graph);
}

REAL(cudaGraphDestroy);
extern "C" cudaError_t __wrap_cudaGraphDestroy(cudaGraph_t graph) { return release(__real_cudaGraphDestroy, graph); }

REAL(cudaGraphInstantiate);
extern "C" cudaError_t __wrap_cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, uint64_t flags) {
  return request(1, __real_cudaGraphInstantiate, instance, graph, flags);
}

REAL(cudaGraphExecDestroy);
extern "C" cudaError_t __wrap_cudaGraphExecDestroy(cudaGraphExec_t instance) {
  return release(__real_cudaGraphExecDestroy, instance);
}

// The rest make no object, but may load a kernel or need the driver's own memory.

REAL(cudaGraphAddKernelNode);
extern "C" cudaError_t __wrap_cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                                     const cudaGraphNode_t* before, size_t count,
                                                     const cudaKernelNodeParams* parameters) {
  return request(0, __real_cudaGraphAddKernelNode, node, graph, before, count, parameters);
}

REAL(cudaGraphExecKernelNodeSetParams);
extern "C" cudaError_t __wrap_cudaGraphExecKernelNodeSetParams(cudaGraphExec_t instance, cudaGraphNode_t node,
                                                               const cudaKernelNodeParams* parameters) {
  return request(0, __real_cudaGraphExecKernelNodeSetParams, instance, node, parameters);
}

REAL(cudaGraphLaunch);
extern "C" cudaError_t __wrap_cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  return request(0, __real_cudaGraphLaunch, instance, stream);
}

REAL(cudaLaunchKernelExC);
extern "C" cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                                  void** arguments) {
  return request(0, __real_cudaLaunchKernelExC, config, kernel, arguments);
}

REAL(cudaFuncGetAttributes);
extern "C" cudaError_t __wrap_cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return request(0, __real_cudaFuncGetAttributes, attributes, kernel);
}

REAL(cudaMemcpyAsync);
extern "C" cudaError_t __wrap_cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                                              cudaStream_t stream) {
  return request(0, __real_cudaMemcpyAsync, to, from, bytes, kind, stream);
}
