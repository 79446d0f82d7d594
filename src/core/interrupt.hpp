// Lets the program end a long call early, on Ctrl-C or at a deadline.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>

namespace convlite {

/// Not an `Error`: nothing may take it for a fault of a model, or carry on after it.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "the call was interrupted"; }
};

/// From now on `poll_interrupt` asks `is_wanted(user)` on this thread. Null asks nothing.
void set_interrupt(int32_t (*is_wanted)(void* user), void* user) noexcept;

/// Throws `Interrupted` if the program wants that. Call it wherever work repeats, but never under a `Mutex`.
void poll_interrupt();

/// The longest that a waiting thread sleeps between two polls.
inline constexpr std::chrono::milliseconds kPollInterval{50};

}  // namespace convlite
