#include "core/process.hpp"

#include <gtest/gtest.h>

#include <latch>

namespace convlite::test {
namespace {

TEST(Mutex, IsFreeInAForkedChildAndGuardsWholeData) {
  Mutex outer;
  int steps_done = 0;
  std::latch locked(1);
  std::thread holder([&] {
    const std::lock_guard lock(outer);
    ++steps_done;
    locked.count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    Mutex made_meanwhile;
    const std::lock_guard nested(made_meanwhile);
    ++steps_done;
  });
  locked.wait();
  const auto in_child = [&] {
    alarm(20);
    const std::lock_guard lock(outer);
    _exit(steps_done);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(2), "");
  holder.join();
}

}  // namespace
}  // namespace convlite::test
