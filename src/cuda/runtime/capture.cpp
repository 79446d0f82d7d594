#include "cuda/capture.hpp"

#include <atomic>
#include <list>
#include <mutex>

#include "cuda/runtime/card.hpp"

namespace convlite::cuda {
namespace {

/// CUDA says that a graph has gone on a thread that may not call CUDA, so a later call does the releasing.
class Keeper {
 public:
  struct Kept {
    Resources resources;
    std::atomic<bool> abandoned = false;
  };

  static Keeper& instance() {
    static auto* const keeper = new Keeper;
    return *keeper;
  }

  static void abandon(void* kept) {
    static_cast<Kept*>(kept)->abandoned = true;
    instance().has_abandoned_ = true;
  }

  Kept& add(Resources resources) {
    const std::lock_guard lock(mutex_);
    return kept_.emplace_back(std::move(resources));
  }

  void release_abandoned() {
    if (!has_abandoned_.exchange(false)) return;
    const std::lock_guard lock(mutex_);
    kept_.remove_if([](const Kept& each) { return each.abandoned.load(); });
  }

 private:
  std::mutex mutex_;
  std::list<Kept> kept_;
  std::atomic<bool> has_abandoned_ = false;
};

}  // namespace

bool is_capturing(int index, void* stream) {
  const CardScope scope(index);
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status), "query a stream");
  if (status == cudaStreamCaptureStatusNone) Keeper::instance().release_abandoned();
  return status != cudaStreamCaptureStatusNone;
}

void keep_for_capture(int index, void* stream, const Resources& resources) {
  const CardScope scope(index);
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(static_cast<cudaStream_t>(stream), &status, nullptr, &graph), "query a capture");
  Keeper::Kept& kept = Keeper::instance().add(resources);
  cudaUserObject_t object = nullptr;
  cudaError_t tied = cudaUserObjectCreate(&object, &kept, Keeper::abandon, 1, cudaUserObjectNoDestructorSync);
  if (tied == cudaSuccess) {
    tied = cudaGraphRetainUserObject(graph, object);
    cudaUserObjectRelease(object);
  } else {
    Keeper::abandon(&kept);
  }
  check(tied, "tie memory to a graph");
}

}  // namespace convlite::cuda
