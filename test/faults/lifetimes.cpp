// Handles are destroyed in every order, while a run is in flight.
#include <future>
#include <numeric>

#include "injection.hpp"
#include "on_device.hpp"

namespace convlite::faults {
namespace {

/// Makes the steps afresh for each of their orders, and takes them. Nothing may be left afterwards.
template <size_t kSteps, class Play>
void in_every_order(Play play) {
  std::array<size_t, kSteps> order{};
  std::iota(order.begin(), order.end(), 0);
  const auto take = [&](const std::array<std::function<void()>, kSteps>& steps) {
    for (const size_t step : order) steps[step]();
  };
  for (int warm_up = 0; warm_up < 20; ++warm_up) play(take);
  const Holdings before = holdings_at_rest();
  while (std::ranges::next_permutation(order).found && !testing::Test::HasFailure()) play(take);
  EXPECT_LE(holdings_settled_on(before).host_blocks, before.host_blocks);
  EXPECT_EQ(holdings().device_objects, before.device_objects);
}

template <class Handle>
std::function<void()> destroying(Handle& handle) {
  return [&] { const Handle gone = std::move(handle); };
}

CONVLITE_ON_EACH_DEVICE(Lifetimes);

TEST_P(Lifetimes, EndDuringAnAsynchronousRun) {
  const cvl::Tensor original = noise({1, 8, 9, 9});
  const uint64_t expected = digest_of(convolutions().build(options_for(device())).run({original}));
  in_every_order<5>([&](const auto& take) {
    std::promise<void> entered;
    std::promise<void> released;
    cvl::register_operator("Gate", copying([&] {
                             entered.set_value();
                             released.get_future().wait();
                           }));
    cvl::Options options = options_for(device());
    use_own_allocator(options, device());
    cvl::Model model = convolutions("Gate").build(options);
    cvl::unregister_operator("Gate");
    cvl::Context context(model);
    cvl::Context lender(model);
    context.share_arena(lender);
    cvl::Tensor input = original.to(device());
    std::vector<cvl::Tensor> outputs;
    outputs.push_back(noise({1, 8, 9, 9}, device()));
    context.bind_input(0, input);
    context.bind_output(0, outputs[0]);
    int successes = 0;
    context.run_async([&](const cvl::Error* failure) { successes += int(failure == nullptr); });
    entered.get_future().wait();
    take({destroying(options), destroying(model), destroying(lender), destroying(input), [&] {
            released.set_value();
            destroying(context)();
            EXPECT_EQ(successes, 1);
          }});
    EXPECT_EQ(digest_of(outputs), expected);
  });
}

/// On a GPU the runs are still queued when the first handle goes.
TEST_P(Lifetimes, EndBehindQueuedRuns) {
  const cvl::Shape shape{on_gpu() ? 16 : 1, 8, 64, 64};
  const cvl::Tensor original = noise(shape, device());
  const uint64_t expected = digest_of(convolutions().build(options_for(device())).run({original}));
  in_every_order<4>([&](const auto& take) {
    cvl::Graph graph = convolutions();
    cvl::Model model = graph.build(options_for(device()));
    cvl::Tensor input = original.to(device());
    cvl::Context context(model);
    context.set_stream(kOwnStream);
    context.bind_input(0, input);
    std::vector<cvl::Tensor> outputs;
    for (int run = 0; run < (on_gpu() ? 50 : 1); ++run) {
      context.run();
      outputs = model.run({input}, kOwnStream);
    }
    outputs.push_back(context.output(0));
    take({destroying(graph), destroying(model), destroying(input), destroying(context)});
    for (const cvl::Tensor& output : outputs) {
      Digest digest;
      digest.add(output);
      EXPECT_EQ(digest.value, expected);
    }
  });
}

TEST_P(Lifetimes, OfATaskEndInAnyOrder) {
  const cvl::Tensor picture = noise({20, 30, 3}, device(), CVL_UINT8);
  in_every_order<3>([&](const auto& take) {
    cvl::Model model = detector_files().load(options_for(device()));
    cvl::Settings settings;
    cvl::Detector first(model, settings);
    cvl::Detector second(model, settings);
    const std::vector<cvl::Detections> early = first.run({picture});
    take({destroying(model), destroying(settings), destroying(first)});
    const std::vector<cvl::Detections> late = second.run({picture});
    destroying(second)();
    ASSERT_GT(early[0].size(), 0);
    ASSERT_EQ(late[0].size(), early[0].size());
    EXPECT_EQ(late[0].begin()->score, early[0].begin()->score);
  });
}

TEST_P(Lifetimes, EndInTheCompletion) {
  in_every_order<2>([&](const auto& take) {
    cvl::Model model = convolutions().build(options_for(device()));
    cvl::Context context(model);
    context.bind_input(0, noise({1, 8, 9, 9}, device()));
    std::promise<void> started;
    const auto done = std::make_shared<std::promise<bool>>();
    context.run_async([&, done](const cvl::Error* failure) {
      started.get_future().wait();
      take({destroying(model), destroying(context)});
      done->set_value(failure == nullptr);
    });
    started.set_value();
    EXPECT_TRUE(done->get_future().get());
  });
}

}  // namespace
}  // namespace convlite::faults
