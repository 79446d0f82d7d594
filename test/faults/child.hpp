// Runs part of a test in a forked process.
#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <optional>

namespace convlite::faults {

/// A process that hangs is ended after so long.
inline constexpr unsigned kPatienceSeconds = 60;

/// What `body` returns there; none if it crashes, hangs, throws or fails a check.
template <class Result, class Body>
std::optional<Result> in_child(Body body) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return std::nullopt;
  Result result{};
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatienceSeconds);
    try {
      result = body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    _exit(int(testing::Test::HasFailure() || write(ends[1], &result, sizeof result) < 0));
  }
  close(ends[1]);
  const bool is_whole = read(ends[0], &result, sizeof result) == sizeof result;
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return is_whole ? std::optional(result) : std::nullopt;
}

}  // namespace convlite::faults
