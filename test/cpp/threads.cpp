// The thread pool, and what it reads of the system.
#include "cpu/threads.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <latch>
#include <map>
#include <thread>

#include "core/error.hpp"
#include "cpu/host.hpp"

namespace convlite::cpu {
namespace {

using namespace std::chrono_literals;

/// Calls `body(seat)` on every seat of the team at once, which no single thread can do.
void on_every_seat(const Team& team, const std::function<void(int)>& body) {
  std::latch all(team.size());
  team.for_each(team.size(), [&](int64_t, int seat) {
    all.arrive_and_wait();
    body(seat);
  });
}

int own_core_count() {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof mask, &mask);
  return CPU_COUNT(&mask);
}

class Workers : public testing::Test {
 protected:
  void SetUp() override {
    if (Team().size() < 2) GTEST_SKIP() << "needs two cores";
  }
};

TEST(Pool, RunsEachTaskOnceForManyCallers) {
  const Team team;
  std::atomic<int> wrong = 0;
  const auto call = [&] {
    for (int tasks = 0; tasks < 300; ++tasks) {
      std::vector<int> runs(tasks);
      std::vector<std::atomic<bool>> taken(team.size());
      team.for_each(tasks, [&](int64_t task, int seat) {
        wrong += taken[seat].exchange(true) ? 1 : 0;
        team.for_each(2, [&](int64_t inner, int) { runs[task] += inner == 0 ? 1 : 0; });
        taken[seat] = false;
      });
      wrong += runs == std::vector(tasks, 1) ? 0 : 1;
    }
  };
  std::vector<std::thread> callers;
  for (int i = 0; i < 4; ++i) callers.emplace_back(call);
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(wrong, 0);
}

TEST_F(Workers, PassOnExceptions) {
  const Team team;
  EXPECT_THROW(on_every_seat(team, [](int seat) { require(seat == 0, "from a worker"); }), Error);
  on_every_seat(team, [](int) {});
}

TEST_F(Workers, StayOutWhileCallersFillTheCores) {
  const Team team;
  std::latch occupied(team.size());
  std::latch finished(team.size());
  std::atomic<int> helped = 0;
  std::vector<std::thread> callers;
  for (int i = 0; i < team.size(); ++i) {
    callers.emplace_back([&] {
      const Occupancy occupancy;
      occupied.arrive_and_wait();
      team.for_each(20, [&](int64_t, int seat) {
        helped += seat;
        std::this_thread::sleep_for(1ms);
      });
      finished.arrive_and_wait();
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(helped, 0);
}

TEST_F(Workers, SleepWhenIdle) {
  pid_t worker = 0;
  on_every_seat(Team({.limit = 2}), [&](int seat) {
    if (seat == 1) worker = gettid();
  });
  std::string state;
  for (int tries = 0; tries < 1000 && state != "S"; ++tries, std::this_thread::sleep_for(5ms)) {
    std::ifstream(text("/proc/self/task/", worker, "/stat")) >> state >> state >> state;
  }
  EXPECT_EQ(state, "S");
}

std::vector<int> listed(const Cores& cores) {
  std::vector<int> numbers;
  for (int core = 0; core < int(cores.size()); ++core) {
    if (cores[core]) numbers.push_back(core);
  }
  return numbers;
}

TEST_F(Workers, ArePinnedOnlyWhileAsked) {
  const std::vector<int> cores = listed(allowed_cores());
  on_every_seat(Team({.affinity = {cores[1], cores[0]}}), [&](int seat) {
    EXPECT_EQ(own_core_count(), seat == 0 ? int(cores.size()) : 1);
    EXPECT_TRUE(seat == 0 || sched_getcpu() == cores[0]);
  });
  on_every_seat(Team(), [&](int) { EXPECT_EQ(own_core_count(), int(cores.size())); });
  EXPECT_THROW(Team({.affinity = {cores.back() + 1}}), Error);
}

TEST_F(Workers, StartAgainAfterFork) {
  const Team team;
  on_every_seat(team, [](int) {});
  const auto in_child = [&] {
    alarm(20);
    on_every_seat(team, [](int) {});
    _exit(0);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
}

TEST_F(Workers, FollowTheAffinityMask) {
  const auto in_child = [] {
    run_on(Cores().set(listed(allowed_cores()).back()));
    _exit(Team({.limit = 8}).size());
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(1), "");
}

std::optional<int> quota_given(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = text(testing::TempDir(), "convlite-quota-", getpid());
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents;
  }
  const std::optional<int> quota = quota_in_cores(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Quota, IsTheTightestOfAGroupAndItsAncestors) {
  EXPECT_EQ(quota_given({{"proc/self/cgroup", "0::/pod/app\n"},
                         {"sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"},
                         {"sys/fs/cgroup/pod/cpu.max", "350000 100000\n"},
                         {"sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            3);
  EXPECT_EQ(quota_given({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/unmounted\n"},
                         {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                         {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
  EXPECT_EQ(quota_given({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}), std::nullopt);
}

}  // namespace
}  // namespace convlite::cpu
