// Scatters that replace, in any type, and those that add floats.
#include <cstring>

#include "cpu/kernels.hpp"
#include "cpu/kernels/blocks.hpp"
#include "ops/indexing.hpp"

namespace convlite::cpu {
namespace {

using ops::Scatter;

Launch prepare(const Problem& problem, Workshop& workshop) {
  const bool adds = problem.op.as<Scatter>()->kind == Scatter::Kind::Add;
  const int axis = problem.op.as<Scatter>()->axis;
  const Operand& out = problem.output();
  Shape shape = problem.input(Scatter::kUpdates).shape;
  // Any order of the axes will do, since each still rises. The output's stride is that of a line's start.
  std::array strides{problem.input(Scatter::kUpdates).strides, problem.input(Scatter::kIndices).strides,
                     out.strides.with(axis, 0)};
  simplify_loop(shape, strides);
  const Launch start = kCopyKernel.prepare({ops::Copy{out.dtype}, {problem.input(Scatter::kData)}, {out}}, workshop);
  return {[=](const Call& call) {
    start.run(call);
    const int64_t size = out.shape[axis];
    with_bits(out.dtype, [&]<class T>(T) {
      for_each_index(shape.sub(0, shape.rank() - 1), [&](const Shape& row) {
        const T* updates = call.input<T>(Scatter::kUpdates) + offset_of(row, strides[0]);
        const int64_t* indices = call.input<int64_t>(Scatter::kIndices) + offset_of(row, strides[1]);
        T* lines = call.output<T>() + offset_of(row, strides[2]);
        const Shape steps{strides[0].back(), strides[1].back(), strides[2].back(), out.strides[axis]};
        for (int64_t i = 0, count = shape.back(); i < count; ++i) {
          const int64_t index = indices[i * steps[1]];
          if (index < -size || index >= size) continue;
          T* target = lines + i * steps[2] + (index < 0 ? index + size : index) * steps[3];
          if (adds) {
            *reinterpret_cast<float*>(target) += *reinterpret_cast<const float*>(updates + i * steps[0]);
          } else {
            std::memcpy(target, updates + i * steps[0], sizeof(T));
          }
        }
      });
    });
  }};
}

}  // namespace

const Kernel kScatterKernel{
    .name = "scatter",
    .accepts =
        [](const Problem& problem) {
          const auto* op = problem.op.as<Scatter>();
          return op != nullptr &&
                 (op->kind == Scatter::Kind::Replace || (op->kind == Scatter::Kind::Add && is_f32(problem.output())));
        },
    .format = nullptr,
    .prepare = prepare,
};

}  // namespace convlite::cpu
