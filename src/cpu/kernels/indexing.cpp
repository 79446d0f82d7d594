// Gathering by index, and finding the largest or smallest element's position.
#include "ops/indexing.hpp"

#include <cmath>
#include <cstring>
#include <utility>

#include "cpu/kernels.hpp"
#include "cpu/kernels/lines.hpp"

namespace convlite::cpu {
namespace {

Launch prepare_gather(const Problem& problem, Workshop& workshop) {
  constexpr int64_t kCycles = 16;
  // The loop sees the data's first element along the axis, wherever the output is on it.
  const int axis = problem.op.as<ops::Gather>()->axis;
  Problem looped = problem;
  Operand& data = looped.inputs[ops::Gather::kData];
  const int64_t size = data.shape[axis];
  const int64_t stride = std::exchange(data.strides[axis], 0);
  return launch_blocks(looped, workshop, kCycles, [=](const Routines&, const BlockLoop::Blocks& blocks, Extent extent) {
    const Block out = blocks[0];
    const Block in = blocks[1];
    const Block indices = blocks[2];
    with_bits(out.dtype, [&]<class T>(T) {
      const auto move = [&](int64_t row, int64_t column, auto count) {
        int64_t index = indices.row<const int64_t>(row)[column * indices.step];
        index += index < 0 ? size : 0;
        T* to = out.row<T>(row) + column * out.step;
        if (index < 0 || index >= size) return void(std::memset(to, 0, count * sizeof(T)));
        std::memcpy(to, in.row<const T>(row) + column * in.step + index * stride, count * sizeof(T));
      };
      const int64_t run = indices.step == 0 && in.step == 1 && out.step == 1 ? extent.columns : 0;
      for (int64_t row = 0; row < extent.rows; ++row) {
        if (run > 0) move(row, 0, run);
        for (int64_t column = run; column < extent.columns; ++column)
          move(row, column, std::integral_constant<int64_t, 1>());
      }
    });
  });
}

/// NaN is larger than any number, and the earliest of equals wins.
int64_t best_position(const float* line, int64_t step, int64_t length, bool largest) {
  int64_t position = 0;
  float best = line[0];
  for (int64_t i = 1; i < length; ++i) {
    const float value = line[i * step];
    const bool better = largest ? !(value <= best) && !std::isnan(best) : !(value >= best) && !std::isnan(value);
    position = better ? i : position;
    best = better ? value : best;
  }
  return position;
}

Launch prepare_best(const Problem& problem, Workshop& workshop) {
  constexpr int64_t kMostRows = 256;
  constexpr int64_t kCycles = 12;
  const ops::TopK top = *problem.op.as<ops::TopK>();
  const Machine& machine = machine_of(workshop);
  // Short lines each take a lane.
  const int64_t fitting =
      Staged::kCapacity / problem.input(0).shape[top.axis] / machine.simd.lanes * machine.simd.lanes;
  const Lines lines(problem, top.axis, fitting > 0 ? std::min(fitting, kMostRows) : kMostRows, machine.team);
  return {[=](const Call& call) {
    lines.run(machine.team, call, kCycles, [&](const Block& in, const Block& out, Extent extent, int /*seat*/) {
      if (fitting == 0) {
        for (int64_t row = 0; row < extent.rows; ++row)
          *out.row<int64_t>(row) = best_position(in.row<const float>(row), in.step, extent.columns, top.largest);
        return;
      }
      Staged staged;
      std::array<float, kMostRows> positions;
      const Extent turned{extent.columns, extent.rows};
      machine.simd.best_rows(staged.read(machine.simd, in.transposed(), turned), turned, top.largest, positions.data());
      for (int64_t row = 0; row < extent.rows; ++row) *out.row<int64_t>(row) = int64_t(positions[row]);
    });
  }};
}

}  // namespace

const Kernel kGatherKernel{"gather", [](const Problem& problem) { return problem.op.as<ops::Gather>() != nullptr; },
                           nullptr, prepare_gather};

const Kernel kArgBestKernel{
    .name = "argmax",
    .accepts =
        [](const Problem& problem) {
          const auto* top = problem.op.as<ops::TopK>();
          return top != nullptr && top->count == 1 && is_f32(problem.input(0));
        },
    .format = nullptr,
    .prepare = prepare_best,
};

}  // namespace convlite::cpu
