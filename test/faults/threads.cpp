// Many threads at once. Each must get the bits that one alone gets, and ThreadSanitizer must find nothing.
#include <future>
#include <latch>

#include "on_device.hpp"
#include "scenarios.hpp"

namespace convlite::faults {
namespace {

constexpr int kThreads = 8;

int rounds() { return is_thorough() ? 400 : 40; }

void on_all_threads(const std::function<void(int thread)>& body) {
  std::latch ready(kThreads);
  std::vector<std::future<void>> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.push_back(std::async(std::launch::async, [&, thread] {
      ready.arrive_and_wait();
      body(thread);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

/// More shapes than a model keeps plans for, with their results.
struct Cases {
  Cases(const cvl::Model& model, const std::function<cvl::Tensor(int number)>& make) {
    for (int number = 0; number < 20; ++number)
      results.push_back(digest_of(model.run({inputs.emplace_back(make(number))})));
  }

  void check(int number, const std::function<std::vector<cvl::Tensor>(const cvl::Tensor& input)>& run) const {
    const size_t index = number % inputs.size();
    EXPECT_EQ(digest_of(run(inputs[index])), results[index]);
  }

  std::vector<cvl::Tensor> inputs;
  std::vector<uint64_t> results;
};

CONVLITE_ON_EACH_DEVICE(Threads);

Cases pictures_for(const cvl::Model& model) {
  return {model, [&](int n) { return noise({1, 8, 20 + n, 24}, n % 2 == 0 ? model.device() : CVL_DEVICE_CPU); }};
}

TEST_P(Threads, RunOneModel) {
  const cvl::Graph graph = convolutions();
  const Cases cases = pictures_for(graph.build(options_for(device())));
  cvl::Options options = options_for(device());
  use_own_allocator(options, device());
  const cvl::Model model = graph.build(options);
  on_all_threads([&](int thread) {
    cvl_stream stream = thread % 2 == 0 ? kOwnStream : nullptr;
    for (int round = 0; round < rounds(); ++round)
      cases.check(thread + round / 2, [&](const cvl::Tensor& input) { return model.run({input}, stream); });
  });
}

TEST_P(Threads, RunOneModelThatDependsOnTheData) {
  const auto load = [] { return cvl::Model::load_memory(looping_file(), options_for(device())); };
  const Cases cases(load(), [](int n) { return noise({1 + n}); });
  const cvl::Model model = load();
  on_all_threads([&](int thread) {
    for (int round = 0; round < rounds(); ++round)
      cases.check(thread + round, [&](const cvl::Tensor& input) { return model.run({input}); });
  });
}

TEST_P(Threads, TakeTurnsInOneArena) {
  const cvl::Model model = convolutions().build(options_for(device()));
  const Cases cases = pictures_for(model);
  std::vector<cvl::Context> contexts;
  for (int thread = 0; thread < kThreads; ++thread) contexts.emplace_back(model).share_arena(contexts[0]);
  on_all_threads([&](int thread) {
    cvl::Context context = std::move(contexts[thread]);
    for (int round = 0; round < rounds() - thread; ++round) {
      cases.check(thread + round, [&](const cvl::Tensor& input) {
        context.bind_input(0, input);
        round % 2 == 0 ? context.run() : context.run_async();
        context.wait();
        std::vector<cvl::Tensor> outputs;
        outputs.push_back(context.output(0));
        return outputs;
      });
    }
  });
}

/// The tasks pack the same weights as the model does, while others' runs read them.
TEST_P(Threads, MakeTasksOfOneModel) {
  const cvl::Tensor input = noise({1, 3, 8, 8}).transpose({0, 1, 3, 2});
  const cvl::Tensor picture = noise({12, 10, 3}, device(), CVL_UINT8);
  const auto use = [&](const cvl::Model& model, bool as_task) {
    if (!as_task) return digest_of(model.run({input}));
    const auto best = cvl::Classifier(model, cvl::Settings().set("preset", "imagenet")).run({picture});
    Digest digest;
    digest.add(best[0].begin(), best[0].size() * sizeof(cvl_prediction));
    return digest.value;
  };
  const auto load = [] { return heavy_files().load(options_for(device())); };
  const std::array expected{use(load(), false), use(load(), true)};
  for (int round = 0; round < rounds() / 20; ++round) {
    const cvl::Model model = load();
    on_all_threads([&](int thread) { EXPECT_EQ(use(model, thread % 2 == 1), expected[thread % 2]); });
  }
}

TEST_P(Threads, DoEverythingAtOnce) {
  const auto results_of = [](const Scenario& scenario) {
    Trial trial{device()};
    scenario.play(trial);
    return trial.results.value;
  };
  std::array<std::map<size_t, uint64_t>, kThreads> seen;
  on_all_threads([&](int thread) {
    for (size_t round = 0; round < scenarios().size() * (is_thorough() ? 8 : 1); ++round) {
      const size_t index = (thread / 2 + round) % scenarios().size();
      seen[thread][index] = results_of(scenarios()[index]);
    }
  });
  for (size_t index = 0; index < scenarios().size(); ++index) {
    const uint64_t expected = results_of(scenarios()[index]);
    for (const auto& results : seen) EXPECT_EQ(results.at(index), expected) << scenarios()[index].name;
  }
}

TEST_P(Threads, RefuseToWaitForThemselves) {
  std::function<void()> from_callback = [] {};
  cvl::register_operator("Reenter", copying([&] { from_callback(); }));
  cvl::Context outer(convolutions("Reenter").build(options_for(device())));
  cvl::unregister_operator("Reenter");
  cvl::Context inner(convolutions().build(options_for(device())));
  inner.share_arena(outer);
  for (cvl::Context* context : {&outer, &inner}) context->bind_input(0, noise({1, 8, 4, 4}));
  from_callback = [&] { inner.run(); };
  EXPECT_EQ(failure_of([&] { outer.run(); }),
            "1: Reenter: the shared arena is in use by the call that this one is made from");
  EXPECT_EQ(failure_of([&] { inner.run(); }), "none");
}

}  // namespace
}  // namespace convlite::faults
