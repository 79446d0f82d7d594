// The process exits, forks and takes signals while the library is at work.
#include <csignal>
#include <future>
#include <thread>

#include "child.hpp"
#include "on_device.hpp"
#include "scenarios.hpp"

namespace convlite::faults {
namespace {

using namespace std::chrono_literals;

int repeats() { return is_thorough() ? 10 : 1; }

CONVLITE_ON_EACH_DEVICE(Exit);

/// CUDA may have gone by then, so on a GPU a call may fail.
[[noreturn]] void exit_with_static_handles(cvl_device device) {
  static struct Handles {
    cvl::Model model;
    std::optional<cvl::Context> context;
    cvl::Tensor input;
    std::vector<cvl::Tensor> outputs;
    uint64_t expected = 0;

    ~Handles() {
      const std::string failure = failure_of([&] {
        context->wait();
        if (digest_of(model.run({input})) != expected) std::abort();
      });
      if (failure != "none" && model.device() == CVL_DEVICE_CPU) std::abort();
    }
  } handles;  // Made before the library's first call, and so destroyed after all that it set up.
  alarm(kPatienceSeconds);
  handles.model = convolutions().build(options_for(device));
  handles.input = noise({1, 8, 40, 40}, device);
  handles.outputs = handles.model.run({handles.input});
  handles.expected = digest_of(handles.outputs);
  handles.context.emplace(handles.model).bind_input(0, noise({2, 8, 90, 90}, device));
  handles.context->run_async();
  std::exit(0);
}

TEST_P(Exit, DestroysStaticHandles) {
  for (int i = 0; i < repeats(); ++i) EXPECT_EXIT(exit_with_static_handles(device()), testing::ExitedWithCode(0), "^$");
}

[[noreturn]] void exit_amid_threads(cvl_device device) {
  alarm(kPatienceSeconds);
  std::atexit(
      [] { std::this_thread::sleep_for(100ms); });  // The threads go on after everything else has been torn down.
  static std::atomic<size_t> warm_threads;
  for (const Scenario& scenario : scenarios()) {
    std::thread([&scenario, device] {
      for (bool is_first = true;; is_first = false) {
        try {
          Trial trial{device};
          scenario.play(trial);
        } catch (const std::exception&) {
          if (device == CVL_DEVICE_CPU) throw;
        }
        if (is_first) ++warm_threads;
      }
    }).detach();
  }
  while (warm_threads < scenarios().size()) std::this_thread::sleep_for(1ms);
  std::exit(0);
}

TEST_P(Exit, LeavesThreadsAtWork) {
  for (int i = 0; i < repeats(); ++i) EXPECT_EXIT(exit_amid_threads(device()), testing::ExitedWithCode(0), "^$");
}

CONVLITE_ON_EACH_DEVICE(Fork);

/// A child can use the CPU's handles. CUDA does not survive a fork: its handles fail there, and can be destroyed.
TEST_P(Fork, AmidOtherThreadsCalls) {
  cvl::Model model = convolutions().build(options_for(device()));
  const cvl::Tensor input = noise({1, 8, 4, 4}, device());
  const auto use_model_and_kernel = [&] {
    std::vector<cvl::Tensor> outputs = model.run({input});
    cvl_tensor* sums = nullptr;
    cvl::check(cvl_softmax(input.get(), 1, 1, &sums, nullptr));
    outputs.emplace_back(sums);
    return digest_of(outputs);
  };
  const uint64_t expected = use_model_and_kernel();
  std::optional<cvl::Context> context(model);
  context->bind_input(0, input);
  context->run_async();
  context->wait();

  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) use_model_and_kernel();
    });
  }
  const auto in_the_child = [&] {
    const std::string failure = failure_of([&] {
      context->run_async();
      context->wait();
      EXPECT_EQ(use_model_and_kernel(), expected);
    });
    EXPECT_EQ(failure.substr(0, 2), on_gpu() ? "5:" : "no") << failure;
    context.reset();
    model = {};
    return true;
  };
  for (int i = 0; i < (on_gpu() ? 5 : 40) * repeats(); ++i) ASSERT_TRUE(in_child<bool>(in_the_child).has_value());
}

TEST(ForkInsideACall, MakesTheChildsUseAnErrorAndNoHang) {
  std::promise<void> entered;
  std::promise<void> released;
  cvl::Options options = options_for(CVL_DEVICE_CPU);
  options.log([&](cvl_log_level level, const char*) {
    if (level != CVL_LOG_INFO) return;
    entered.set_value();
    released.get_future().wait();
  });
  const cvl::Model model = convolutions().build(options);
  const cvl::Tensor input = noise({1, 8, 4, 4});
  std::optional<cvl::Context> context(model);
  context->bind_input(0, input);
  context->run_async();
  entered.get_future().wait();
  const auto in_the_child = [&] {
    EXPECT_EQ(failure_of([&] { context->wait(); }), "1: the context was running when the process forked: make another");
    context.reset();
    EXPECT_EQ(failure_of([&] { model.run({input}); }),
              "1: the model was in use when the process forked, and cannot be used in the child: make another");
    return convolutions().build(options_for(CVL_DEVICE_CPU)).run({input}).size();
  };
  EXPECT_EQ(in_child<size_t>(in_the_child), 1);
  released.set_value();
  context->wait();
}

TEST(Signals, NeverGoToTheThreadOfAnAsynchronousRun) {
  cvl::Context context(convolutions().build(options_for(CVL_DEVICE_CPU)));
  context.bind_input(0, noise({1, 8, 4, 4}));
  sigset_t blocked;
  context.run_async([&](const cvl::Error*) { pthread_sigmask(SIG_BLOCK, nullptr, &blocked); });
  context.wait();
  EXPECT_EQ(sigismember(&blocked, SIGINT), 1);
}

TEST(Signals, EndAWaitButNotItsRun) {
  std::promise<void> released;
  cvl::register_operator("Gate", copying([&] { released.get_future().wait(); }));
  cvl::Context context(convolutions("Gate").build(options_for(CVL_DEVICE_CPU)));
  cvl::unregister_operator("Gate");
  context.bind_input(0, noise({1, 8, 4, 4}));
  context.run_async();
  cvl_set_interrupt([](void*) { return 1; }, nullptr);
  EXPECT_EQ(failure_of([&] { context.wait(); }), "8: the call was interrupted");
  cvl_set_interrupt(nullptr, nullptr);
  released.set_value();
  context.wait();
  EXPECT_EQ(context.output(0).count(), 8 * 4 * 4);
}

}  // namespace
}  // namespace convlite::faults
