// What libFuzzer and the plain driver both run.
#pragma once

#include <string>
#include <string_view>

#include "choices.hpp"

namespace convlite::fuzz {

struct Target {
  std::string_view name;
  /// Aborts on a fault. Returns whether the input got as far as a result.
  bool (*run)(std::string_view input);
  /// A change that keeps the input's structure. It may borrow from `other`, which may be empty.
  std::string (*mutate)(std::string_view input, std::string_view other, Choices& choose);
};

extern const Target kOnnx;
extern const Target kDarknet;
extern const Target kCalls;

/// The target that an argument "--target=NAME" names.
const Target& start(int count, char** arguments);
/// Runs the target with little memory.
bool try_input(const Target& target, std::string_view input);

/// Replaces, inserts or removes a few bytes.
std::string damage(std::string_view input, Choices& choose);

}  // namespace convlite::fuzz
