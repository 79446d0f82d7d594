#include "cuda/runtime/exit.hpp"

#include <chrono>
#include <cstdlib>

#include "core/error.hpp"
#include "core/process.hpp"

namespace convlite::cuda {
namespace {

std::atomic<int> visits = 0;
std::atomic<bool> is_closed = false;

}  // namespace

Visit::Visit() {
  ++visits;
  if (!is_closed) return;
  --visits;
  fail(ErrorCode::Device, "CUDA is not available: the process is exiting");
}

Visit::~Visit() {
  if (!is_prolonged_) --visits;
}

void Visit::end_prolonged() { --visits; }

void close_first_at_exit() {
  static const int forks = fork_count();
  std::atexit([] {
    // A visit never ends if a fork left its thread behind, or a signal's handler exits in the middle of it.
    if (is_closed.exchange(true) || fork_count() != forks) return;
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(5);
    while (visits > 0 && std::chrono::steady_clock::now() < end)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
  });
}

}  // namespace convlite::cuda
