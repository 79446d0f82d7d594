#include "cuda/runtime/cublas.hpp"

#include <dlfcn.h>
#include <library_types.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "cuda/runtime/exit.hpp"

namespace convlite::cuda {
namespace {

// The few declarations needed, so that building takes no cuBLAS.
using Handle = struct cublasContext*;
constexpr int kSumInFloat32 = 68;
constexpr int kNoReducedPrecisionSums = 16;
constexpr int kDefaultAlgorithm = -1;

struct Library {
  template <class Function>
  bool find(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(file, name));
    return function != nullptr;
  }

  Library() {
    const char* path = std::getenv("CONVLITE_CUBLAS");
    file = dlopen(path != nullptr ? path : "libcublas.so.13", RTLD_NOW | RTLD_LOCAL);
    is_whole = file != nullptr && find(create, "cublasCreate_v2") && find(set_math, "cublasSetMathMode") &&
               find(set_stream, "cublasSetStream_v2") && find(set_workspace, "cublasSetWorkspace_v2") &&
               find(multiply, "cublasGemmStridedBatchedEx");
  }

  void* file = nullptr;
  bool is_whole = false;
  int (*create)(Handle*) = nullptr;
  int (*set_math)(Handle, int) = nullptr;
  int (*set_stream)(Handle, cudaStream_t) = nullptr;
  int (*set_workspace)(Handle, void*, size_t) = nullptr;
  int (*multiply)(Handle, int, int, int, int, int, const void*, const void*, cudaDataType, int, int64_t, const void*,
                  cudaDataType, int, int64_t, const void*, void*, cudaDataType, int, int64_t, int, int, int) = nullptr;
  std::mutex mutex;  // A handle serves one stream at a time.
  std::map<int, Handle> handles;
};

Library& library() {
  static auto* const opened = new Library;
  return *opened;
}

}  // namespace

bool has_cublas(int card_index) {
  const Visit visit;
  Library& blas = library();
  if (!blas.is_whole) return false;
  const std::lock_guard lock(blas.mutex);
  Handle& handle = blas.handles[card_index];
  const CardScope scope(card_index);
  if (handle == nullptr && blas.create(&handle) != 0) handle = nullptr;
  [[maybe_unused]] static const bool once = (close_first_at_exit(), true);
  return handle != nullptr && blas.set_math(handle, kNoReducedPrecisionSums) == 0;
}

void multiply_with_cublas(int card_index, const BlasProduct& p, const void* a, const void* b, void* c, void* workspace,
                          cudaStream_t stream) {
  Library& blas = library();
  const std::lock_guard lock(blas.mutex);
  Handle handle = blas.handles.at(card_index);
  const auto succeed = [](int status) {
    if (status != 0) fail(ErrorCode::Device, "cuBLAS could not multiply: status ", status);
  };
  const cudaDataType type = p.dtype == DType::F16 ? CUDA_R_16F : CUDA_R_16BF;
  const float one = 1;
  const float zero = 0;
  succeed(blas.set_stream(handle, stream));
  succeed(blas.set_workspace(handle, workspace, kBlasWorkspaceBytes));  // Setting the stream resets it.
  succeed(blas.multiply(handle, int(p.a.is_transposed), int(p.b.is_transposed), p.rows, p.columns, p.depth, &one, a,
                        type, p.a.leading, p.a.batch_stride, b, type, p.b.leading, p.b.batch_stride, &zero, c, type,
                        p.c.leading, p.c.batch_stride, p.batches, kSumInFloat32, kDefaultAlgorithm));
  [[maybe_unused]] static const bool once = (close_first_at_exit(), true);  // The first product sets up more.
}

}  // namespace convlite::cuda
