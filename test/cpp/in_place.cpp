#include "lite/in_place.hpp"

#include <gtest/gtest.h>

#include "ops/elementwise.hpp"

namespace convlite::test {
namespace {

/// Each step is the buffers of its input, its residual and its output. Buffer 0 is the caller's.
Program program_of(const std::vector<std::array<int, 3>>& steps) {
  Program program{{{Buffer::Kind::External}}, {}};
  program.buffers.resize(8, {Buffer::Kind::Arena, 64});
  const auto in = [](int buffer) { return Operand{Layout::row_major({DType::F32, {4, 4}}), true, {}, buffer}; };
  for (const auto& [input, residual, output] : steps)
    program.steps.push_back({{ops::Copy{DType::F32}, {in(input), in(residual)}, {in(output)}}, nullptr, ""});
  return program;
}

std::vector<int> outputs_in_place(Program program) {
  write_in_place(program, [](const Step&) { return 1; });
  std::vector<int> buffers;
  for (const Step& step : program.steps) buffers.push_back(step.problem.output().buffer);
  return buffers;
}

TEST(InPlace, FollowsAChainOfResiduals) {
  EXPECT_EQ(outputs_in_place(program_of({{0, 0, 1}, {0, 1, 2}, {0, 2, 3}, {0, 3, 0}})), (std::vector{1, 1, 1, 0}));
}

TEST(InPlace, SparesWhatIsStillNeeded) {
  EXPECT_EQ(outputs_in_place(program_of({{0, 0, 1}, {0, 1, 2}, {1, 0, 3}})), (std::vector{1, 2, 3}));
  EXPECT_EQ(outputs_in_place(program_of({{0, 0, 1}, {1, 1, 2}})), (std::vector{1, 2}));
  EXPECT_EQ(outputs_in_place(program_of({{0, 0, 1}, {0, 0, 2}, {0, 1, 2}})), (std::vector{1, 2, 2}));
}

TEST(InPlace, NeedsOneLayout) {
  Program transposed = program_of({{0, 0, 1}, {0, 1, 2}});
  transposed.steps[1].problem.outputs[0].strides = {1, 4};
  EXPECT_EQ(outputs_in_place(transposed), (std::vector{1, 2}));
}

}  // namespace
}  // namespace convlite::test
