// The loop of the operators that work along one axis.
#pragma once

#include "cpu/kernels/blocks.hpp"

namespace convlite::cpu {

/// Cuts an input and an output into blocks whose rows are whole lines along one axis.
class Lines {
 public:
  /// A block has at most `most_rows` lines, and fewer where that gives every thread some.
  Lines(const Problem& problem, int axis, int64_t most_rows, const Team& team);

  int64_t length() const { return length_; }
  int64_t block_rows() const { return block_rows_; }

  /// Calls `body(in, out, extent, seat)` for each block. `cycles` is the rough cost of 16 elements.
  template <class Body>
  void run(const Team& team, const Call& call, int64_t cycles, const Body& body) const {
    team.for_ranges(grid_.count(), block_rows_ * (length_ + 16) * cycles / 16,
                    [&](int64_t begin, int64_t end, int seat) {
                      for (int64_t index = begin; index < end; ++index) {
                        const Shape start = locate(index);
                        const auto block = [&](const void* data, int operand) {
                          return Block{dtypes_[operand], data, strides_[operand].back(), steps_[operand]}.moved(
                              offset_of(start, strides_[operand]));
                        };
                        body(block(call.input(0), 0), block(call.output(), 1),
                             Extent{std::min(block_rows_, shape_.back() - start.back()), length_}, seat);
                      }
                    });
  }

 private:
  Shape locate(int64_t index) const;

  Shape shape_;  // Of the other axes.
  Shape grid_;
  std::array<DType, 2> dtypes_;
  std::array<Shape, 2> strides_;
  std::array<int64_t, 2> steps_;
  int64_t length_;
  int64_t block_rows_;
};

/// A launch that calls `body(simd, call, in, out, extent)` on all lines, staged as adjacent elements where they are
/// not.
template <class Body>
Launch launch_lines(const Problem& problem, const Workshop& workshop, int axis, int64_t cycles, Body body) {
  const Machine& machine = machine_of(workshop);
  const int64_t length = problem.input(0).shape[axis];
  const bool strided = problem.input(0).strides[axis] != 1 || problem.output().strides[axis] != 1;
  const Lines lines(problem, axis, std::max<int64_t>(Staged::kCapacity / length, strided ? 16 : 1), machine.team);
  const bool streams = problem.output().strides[axis] == 1 && streams_output(problem, workshop);
  size_t bytes = 0;
  const Scratch<float> staging(bytes, strided || streams ? lines.block_rows() * length : 0, machine.team.size());
  const auto run = [=](const Call& call) {
    lines.run(machine.team, call, cycles, [&](const Block& in, const Block& out, Extent extent, int seat) {
      const Sink staged{staging.in(call, seat), length};
      const Sink sink{out.row<float>(0), out.pitch};
      if (in.step != 1) gather(machine.simd, in, staged, extent);
      body(machine.simd, call, in.step == 1 ? Source{in.row<const float>(0), in.pitch} : staged,
           out.step == 1 && !streams ? sink : staged, extent);
      if (streams) machine.simd.stream(staged, sink, extent, in.after(extent));
      if (out.step != 1) scatter(machine.simd, staged, out, extent);
    });
  };
  return {run, bytes};
}

}  // namespace convlite::cpu
