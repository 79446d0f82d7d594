// Running sums, and reductions of the types of indices, a line at a time.
#include "cpu/kernels.hpp"
#include "cpu/kernels/lines.hpp"
#include "ops/indexing.hpp"
#include "ops/reduce.hpp"

namespace convlite::cpu {
namespace {

/// A launch that calls `body(in, step, out, step, length)` for each line.
template <class T, class Body>
Launch launch_each_line(const Problem& problem, const Workshop& workshop, int axis, Body body) {
  constexpr int64_t kMostRows = 64;
  constexpr int64_t kCycles = 32;
  const Team& team = machine_of(workshop).team;
  return {[=, lines = Lines(problem, axis, kMostRows, team)](const Call& call) {
    lines.run(team, call, kCycles, [&](const Block& in, const Block& out, Extent extent, int /*seat*/) {
      for (int64_t row = 0; row < extent.rows; ++row)
        body(in.row<const T>(row), in.step, out.row<T>(row), out.step, extent.columns);
    });
  }};
}

template <class T, class Sum>
void accumulate(const T* in, int64_t in_step, T* out, int64_t out_step, int64_t length) {
  Sum sum = 0;
  for (int64_t i = 0; i < length; ++i) out[i * out_step] = T(sum += in[i * in_step]);
}

Launch prepare_running_sum(const Problem& problem, Workshop& workshop) {
  const int axis = problem.op.as<ops::CumSum>()->axis;
  const DType dtype = problem.output().dtype;
  return dtype == DType::F32   ? launch_each_line<float>(problem, workshop, axis, accumulate<float, double>)
         : dtype == DType::I32 ? launch_each_line<int32_t>(problem, workshop, axis, accumulate<int32_t, uint64_t>)
                               : launch_each_line<int64_t>(problem, workshop, axis, accumulate<int64_t, uint64_t>);
}

template <class T>
Launch prepare_reduction(const Problem& problem, const Workshop& workshop) {
  using enum ops::Reduce::Kind;
  const ops::Reduce op = *problem.op.as<ops::Reduce>();
  return launch_each_line<T>(
      problem, workshop, op.axis, [op](const T* in, int64_t step, T* out, int64_t, int64_t length) {
        T total = in[0];
        for (int64_t i = 1; i < length; ++i) {
          const T x = in[i * step];
          total = op.kind == Max ? std::max(total, x) : op.kind == Min ? std::min(total, x) : T(uint64_t(total) + x);
        }
        *out = total;
      });
}

bool is_integer(const Operand& operand) { return operand.dtype == DType::I32 || operand.dtype == DType::I64; }

}  // namespace

const Kernel kRunningSumKernel{
    .name = "running sum",
    .accepts =
        [](const Problem& problem) {
          return problem.op.as<ops::CumSum>() != nullptr && (is_f32(problem.output()) || is_integer(problem.output()));
        },
    .format = nullptr,
    .prepare = prepare_running_sum,
};

const Kernel kIntegerReduceKernel{
    .name = "integer reduce",
    .accepts =
        [](const Problem& problem) {
          using enum ops::Reduce::Kind;
          const auto* op = problem.op.as<ops::Reduce>();
          return op != nullptr && (op->kind == Sum || op->kind == Max || op->kind == Min) &&
                 is_integer(problem.output()) && problem.input(0).shape.count() > 0;
        },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          return problem.output().dtype == DType::I32 ? prepare_reduction<int32_t>(problem, workshop)
                                                      : prepare_reduction<int64_t>(problem, workshop);
        },
};

}  // namespace convlite::cpu
