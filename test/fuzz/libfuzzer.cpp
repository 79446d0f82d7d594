// The functions that libFuzzer calls.
#include "target.hpp"

using namespace convlite::fuzz;

namespace {

const Target* target = nullptr;

std::string_view view(const uint8_t* data, size_t size) { return {reinterpret_cast<const char*>(data), size}; }

size_t mutate_into(uint8_t* out, size_t room, std::string_view input, std::string_view other, unsigned seed) {
  Choices choose(seed);
  return target->mutate(input, other, choose).copy(reinterpret_cast<char*>(out), room);
}

}  // namespace

extern "C" {

int LLVMFuzzerInitialize(int* count, char*** arguments) {
  target = &start(*count, *arguments);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try_input(*target, view(data, size));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return mutate_into(data, room, view(data, size), {}, seed);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other, size_t other_size,
                                 uint8_t* out, size_t room, unsigned seed) {
  return mutate_into(out, room, view(data, size), view(other, other_size), seed);
}
}
