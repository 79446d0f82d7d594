// Temporaries share the arena only where their lifetimes do not meet.
#include "lite/arena.hpp"

#include <gtest/gtest.h>

#include <random>

#include "ops/elementwise.hpp"

namespace convlite::test {
namespace {

struct Lifetime {
  int first;
  int last;
  int64_t bytes;
};

Program program_of(const std::vector<Lifetime>& lifetimes, int steps) {
  Program program{{}, std::vector<Step>(steps, Step{{ops::Copy{}, {}, {}}, nullptr, {}})};
  for (const Lifetime& lifetime : lifetimes) {
    const Operand operand{{}, true, {}, int(program.buffers.size())};
    program.buffers.push_back({Buffer::Kind::Arena, lifetime.bytes});
    program.steps[lifetime.first].problem.outputs.push_back(operand);
    program.steps[lifetime.last].problem.inputs.push_back(operand);
  }
  return program;
}

TEST(Arena, GivesEachBlockTheLowestGap) {
  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed)
  for (int steps = 1; steps < 40; ++steps) {
    std::vector<Lifetime> lifetimes;
    for (int64_t units = steps + 3; units > 0; --units) {
      const int first = int(engine() % steps);
      lifetimes.push_back({first, first + int(engine() % (steps - first)), (units / 4 + 1) * 256});
    }
    Program program = program_of(lifetimes, steps);
    lay_out_arena(program);
    for (size_t i = 0; i < lifetimes.size(); ++i) {
      int64_t position = 0;
      for (size_t other = 0; other < i; ++other) {
        const Buffer& placed = program.buffers[other];
        if (lifetimes[other].last < lifetimes[i].first || lifetimes[i].last < lifetimes[other].first) continue;
        if (position + lifetimes[i].bytes <= placed.position || placed.position + placed.bytes <= position) continue;
        position = placed.position + placed.bytes;
        other = -1;
      }
      ASSERT_EQ(program.buffers[i].position, position) << "block " << i << " of " << steps << " steps";
    }
  }
}

TEST(Arena, HoldsALongChainBesideManyLastingBlocks) {
  constexpr int kSteps = 100'000;
  std::vector<Lifetime> lifetimes;
  for (int step = 0; step + 1 < kSteps; ++step) lifetimes.push_back({step, step % 2 == 0 ? step + 1 : kSteps - 1, 256});
  Program program = program_of(lifetimes, kSteps);
  lay_out_arena(program);
  EXPECT_EQ(live_bytes(program), kSteps / 2 * 256);
  EXPECT_EQ(program.arena_bytes, live_bytes(program));
}

}  // namespace
}  // namespace convlite::test
