// Fails each request of each scenario in turn. The call must report it, the next must work, the results must be those
// of an undisturbed play, and nothing may leak.
#include <sys/resource.h>

#include <iostream>

#include "child.hpp"
#include "on_device.hpp"
#include "scenarios.hpp"

namespace convlite::faults {
namespace {

struct Outcome {
  int64_t requests;
  uint64_t results;
};

Outcome play(const Scenario& scenario, cvl_device device, const Fault& fault) {
  Trial trial{device, fault};
  try {
    scenario.play(trial);
  } catch (const std::exception& error) {
    disarm();
    ADD_FAILURE() << "request " << fault.index << ": " << error.what();
  }
  return {disarm(), trial.results.value};
}

/// From one faulted request to the next. Unless the run is thorough, only a sample is.
int64_t stride_for(int64_t requests) {
  constexpr int64_t kSample = 60;
  return is_thorough() ? 1 : requests / kSample + 1;
}

void report(const char* scenario, int64_t struck, int64_t requests) {
  std::cout << scenario << ": " << struck << " faults among " << requests << " requests\n" << std::flush;
}

void sweep(const Scenario& scenario, cvl_device device, Request request, bool persists) {
  const Fault none{request};
  for (int i = 0; i < scenario.warm_ups; ++i) play(scenario, device, none);
  const Outcome clean = play(scenario, device, none);
  const Holdings before = holdings_at_rest();
  int64_t struck = 0;
  for (int64_t index = 0; index < clean.requests; index += stride_for(clean.requests)) {
    const Outcome outcome = play(scenario, device, {request, index, persists});
    struck += int64_t(outcome.requests > index);
    ASSERT_EQ(outcome.results, clean.results) << scenario.name << ", request " << index;
    // A pool gives up its spare memory when there is no other, which could hide a leak until it is taken again.
    if (holdings().host_blocks < before.host_blocks) play(scenario, device, none);
    const Holdings after = holdings_settled_on(before);
    ASSERT_TRUE(after.host_blocks <= before.host_blocks && after.device_objects <= before.device_objects)
        << after << ", not " << before << ": " << scenario.name << ", request " << index;
  }
  report(scenario.name, struck, clean.requests);
  const bool may_ask_nothing = request == Request::UserAllocator && scenario.name == std::string_view("kernels");
  EXPECT_TRUE(struck > 0 || may_ask_nothing) << scenario.name;
}

/// Each play is the first thing that its process does, so the faults also strike what is set up only once.
void sweep_fresh_processes(const Scenario& scenario) {
  struct Seen {
    Outcome outcome;
    Holdings held;
  };
  const auto play_in_child = [&](const Fault& fault, const std::optional<Holdings>& expected) {
    return in_child<Seen>([&] {
      const Outcome outcome = play(scenario, CVL_DEVICE_CPU, fault);
      play(scenario, CVL_DEVICE_CPU, {});
      return Seen{outcome, expected ? holdings_settled_on(*expected) : holdings_at_rest()};
    });
  };
  const Seen clean = play_in_child({}, {}).value();
  int64_t struck = 0;
  for (int64_t index = 0; index < clean.outcome.requests; index += stride_for(clean.outcome.requests)) {
    const std::optional<Seen> seen = play_in_child({Request::Host, index, index % 2 == 1}, clean.held);
    ASSERT_TRUE(seen.has_value()) << "request " << index;
    struck += int64_t(seen->outcome.requests > index);
    ASSERT_EQ(seen->outcome.results, clean.outcome.results) << "request " << index;
    ASSERT_LE(seen->held.host_blocks, clean.held.host_blocks) << "request " << index;
  }
  report(scenario.name, struck, clean.outcome.requests);
}

class Sweep : public testing::TestWithParam<size_t> {
 protected:
  static const Scenario& scenario() { return scenarios()[GetParam()]; }

  static void on_gpu(Request request, bool persists) {
    if (cvl_device_count() == 1) GTEST_SKIP() << "needs a GPU, and a build with CUDA";
    sweep(scenario(), CVL_DEVICE_CUDA, request, persists);
  }
};

TEST_P(Sweep, HostFailsOnce) { sweep(scenario(), CVL_DEVICE_CPU, Request::Host, false); }
TEST_P(Sweep, HostRunsOut) { sweep(scenario(), CVL_DEVICE_CPU, Request::Host, true); }
TEST_P(Sweep, AllocatorRunsOut) { sweep(scenario(), CVL_DEVICE_CPU, Request::UserAllocator, true); }
TEST_P(Sweep, Interrupted) { sweep(scenario(), CVL_DEVICE_CPU, Request::Poll, true); }

TEST_P(Sweep, GpuHostFailsOnce) { on_gpu(Request::Host, false); }
TEST_P(Sweep, GpuHostRunsOut) { on_gpu(Request::Host, true); }
TEST_P(Sweep, GpuFailsOnce) { on_gpu(Request::Device, false); }
TEST_P(Sweep, GpuRunsOut) { on_gpu(Request::Device, true); }
TEST_P(Sweep, GpuAllocatorRunsOut) { on_gpu(Request::UserAllocator, true); }
TEST_P(Sweep, GpuInterrupted) { on_gpu(Request::Poll, true); }

TEST_P(Sweep, HostFailsInFreshProcess) {
  EXPECT_EXIT((sweep_fresh_processes(scenario()), _exit(int(HasFailure()))), testing::ExitedWithCode(0), "");
}

INSTANTIATE_TEST_SUITE_P(, Sweep, testing::Range<size_t>(0, scenarios().size()),
                         [](const auto& each) { return scenarios()[each.param].name; });

CONVLITE_ON_EACH_DEVICE(RealShortage);

TEST_P(RealShortage, LeavesTheModelUsable) {
  const cvl::Model model = convolutions().build(options_for(device()));
  const cvl::Tensor input = noise({1, 8, 4, 4}, device());
  const uint64_t expected = digest_of(model.run({input}));
  EXPECT_EQ(failure_of([&] { cvl::Tensor::empty(CVL_FLOAT32, {int64_t{1} << 46}, device()); })[0], '6');
  EXPECT_EQ(digest_of(model.run({input})), expected);
}

/// The system itself refuses here: mappings, threads' stacks, and the C library's own memory.
TEST(AddressSpace, MayEndAnywhere) {
  const auto play_under = [](const Scenario& scenario, int64_t spare_bytes) {
    return in_child<bool>([&] {
      rlimit limit{};
      getrlimit(RLIMIT_AS, &limit);
      const rlimit capped{rlim_t(memory_in_use().mapped + spare_bytes), limit.rlim_max};
      setrlimit(RLIMIT_AS, &capped);
      Trial trial;
      bool ran_out = false;
      try {
        scenario.play(trial);
      } catch (const std::exception&) {
        ran_out = true;
      }
      setrlimit(RLIMIT_AS, &limit);
      Trial next;
      scenario.play(next);
      if (!ran_out && trial.results.value != next.results.value) std::abort();
      return ran_out;
    });
  };
  const auto sweep_limits = [&] {
    int64_t shortages = 0;
    int64_t plays = 0;
    for (const Scenario& scenario : scenarios()) {
      for (int64_t spare = 0; spare < 24 << 20; spare += (is_thorough() ? spare / 32 : spare) + (32 << 10), ++plays)
        shortages += int64_t(play_under(scenario, spare).value());
    }
    report("all", shortages, plays);
    _exit(int(shortages == 0 || shortages == plays));
  };
  EXPECT_EXIT(sweep_limits(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace convlite::faults
