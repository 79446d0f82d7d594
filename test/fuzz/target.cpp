#include "target.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <span>

#include "client.hpp"

namespace {

/// A valid model may be as large as it likes. Those past this fail for want of memory, and so cost no time.
constexpr size_t kMostBytes = size_t{4} << 20;
std::atomic<bool> is_running = false;  // The fuzzer's own memory is not limited.

}  // namespace

// The address sanitizer's own would abort where it cannot allocate.
void* operator new(size_t bytes) {
  void* memory = bytes <= kMostBytes || !is_running ? std::malloc(bytes) : nullptr;
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace convlite::fuzz {

const Target& start(int count, char** arguments) {
  setenv("CONVLITE_MEMORY_LIMIT", std::to_string(2 * kMostBytes).c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  const std::span given(arguments, count);
  if (std::ranges::count(given, std::string_view("--cuda")) > 0) device_name = "cuda";
  for (const std::string_view argument : given) {
    for (const Target* target : {&kOnnx, &kDarknet, &kCalls}) {
      if (argument == "--target=" + std::string(target->name)) return *target;
    }
  }
  std::fputs("usage: convlite_fuzz --target=onnx|darknet|calls [--cuda] [-runs=N] [-seed=N] [FOLDER or FILE]...\n",
             stderr);
  std::exit(2);  // NOLINT(concurrency-mt-unsafe)
}

bool try_input(const Target& target, std::string_view input) {
  is_running = true;
  const bool has_result = target.run(input);
  is_running = false;
  return has_result;
}

std::string damage(std::string_view input, Choices& choose) {
  std::string bytes(input);
  for (int64_t left = choose.between(1, 3); left > 0; --left) {
    const size_t position = choose.below(bytes.size() + 1);
    bytes.replace(position, choose.among({1, 1, 1, 0, 5}), choose.among({1, 1, 1, 0}), char(choose.bits()));
  }
  return bytes;
}

}  // namespace convlite::fuzz
