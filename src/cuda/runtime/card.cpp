#include "cuda/runtime/card.hpp"

#include <vector>

#include "cuda/runtime/exit.hpp"

namespace convlite::cuda {
namespace {

std::vector<Card> describe_cards() {
  const Visit visit;
  std::vector<Card> cards;
  for (int index = 0; index < card_count(); ++index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "describe a GPU");
    cards.push_back({index, properties.name, 10 * properties.major + properties.minor, properties.multiProcessorCount,
                     int(properties.sharedMemPerBlockOptin), int(properties.sharedMemPerMultiprocessor)});
  }
  close_first_at_exit();
  return cards;
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::OutOfMemory : ErrorCode::Device, "CUDA could not ", action,
       ": ", cudaGetErrorString(status));
}

int card_count() {
  const Visit visit;
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return count;
  int driver = 0;
  cudaDriverGetVersion(&driver);
  fail(ErrorCode::Device,
       "CUDA is not available: ", driver == 0 ? "no NVIDIA driver is installed" : cudaGetErrorString(status));
}

const Card& card(int index) {
  static const auto* const cards = new std::vector<Card>(describe_cards());
  if (index >= int(cards->size()))
    fail(ErrorCode::Device, "there is no cuda:", index, "; the GPUs number ", cards->size());
  return (*cards)[index];
}

CardScope::CardScope(int index) {
  Visit visit;
  int current = 0;
  check(cudaGetDevice(&current), "find the current GPU");
  // Also where it is current already: that binds its context to this thread, which the driver's own calls need.
  check(cudaSetDevice(index), "select a GPU");
  if (current != index) previous_ = current;
  // Planning allocates and waits on a stream of its own, which is harmless while the caller captures a graph.
  cudaThreadExchangeStreamCaptureMode(&capture_mode_);
  [[maybe_unused]] static const bool once = (close_first_at_exit(), true);  // Now that there is a context.
  visit.prolong();
}

CardScope::~CardScope() {
  cudaThreadExchangeStreamCaptureMode(&capture_mode_);
  if (previous_ >= 0) cudaSetDevice(previous_);
  Visit::end_prolonged();
}

}  // namespace convlite::cuda
