// Reductions and softmax of the float types.
#include "ops/reduce.hpp"

#include "cuda/kernels/any_type.cuh"
#include "cuda/kernels/lines.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"
#include "cuda/runtime/activation.cuh"
#include "cuda/runtime/card.hpp"

namespace convlite::cuda {
namespace {

using Kind = ops::Reduce::Kind;

struct Larger {
  __device__ float operator()(float a, float b) const { return ptx::max_or_nan(a, b); }
};

/// Block row y reduces the positions from y·`part_length` on, into its own copy of the output.
struct Reduction {
  const void* input;
  AnyArray output;
  Kind kind;
  float identity;
  float scale;
  int64_t part_length;
  int64_t part_stride;
  Lines<2> lines;
};

/// `kCommon` is for sums of whole vectors.
template <class T, bool kCommon>
__global__ void __launch_bounds__(kBlockSize) reduce_kernel(const __grid_constant__ Reduction p) {
  ptx::release_next_kernel();
  const auto combine = [&](float a, float b) {
    return kCommon || p.kind <= Kind::Mean ? a + b
           : p.kind == Kind::Max           ? ptx::max_or_nan(a, b)
           : p.kind == Kind::Min           ? ptx::min_or_nan(a, b)
                                           : a * b;
  };
  const auto member = p.lines.member();
  const int64_t begin = blockIdx.y * p.part_length;
  const int64_t end = std::min(begin + p.part_length, p.lines.length);
  auto totals = Lanes<float, kVectorLanes<T>>::filled(p.identity);
  ptx::await_previous_kernel();
  Lanes<T> batch[kBatchSteps];
  p.lines.for_each_step<kCommon>(static_cast<const T*>(p.input), member, begin, end, true, T(p.identity), batch,
                                 [&](const auto& x, int64_t, int) {
#pragma unroll
                                   for (int i = 0; i < kVectorLanes<T>; ++i)
                                     totals.values[i] = combine(totals.values[i], x.values[i]);
                                 });
  p.lines.share_totals(totals.values, combine);
  if (member.rank != 0) return;
#pragma unroll
  for (float& total : totals.values) total *= p.scale;
  const int64_t offset = blockIdx.y * p.part_stride + member.line.offsets[1];
  const Access& access = p.lines.chunks.access[1];
  if (sizeof(T) == 4 || p.output.dtype == DType::F32) {
#pragma unroll
    for (int i = 0; i < kVectorLanes<T>; ++i) {
      if (i < member.lines) p.output.set_float(offset + i * access.stride, totals[i]);
    }
  } else {
    access.store(static_cast<T*>(p.output.data) + offset, member.lines, totals.template as<T>());
  }
}

/// One launch: `parts` results for each line of `x`, which lie `part_stride` apart in `y`.
class Pass {
 public:
  Pass(const ops::Reduce& op, const Operand& x, const Operand& y, float scale, int multiprocessors)
      : prepared_{nullptr,
                  {nullptr, y.dtype},
                  op.kind,
                  identity_of(op.kind),
                  scale,
                  x.shape[op.axis],
                  y.strides[op.axis],
                  {{&x, &y}, op.axis, int(kVectorAlignment / byte_size(x.dtype)), multiprocessors}},
        parts_(y.shape[op.axis]) {
    prepared_.part_length = lines().part_length(parts_);
    const bool adds = op.kind == Kind::Sum || op.kind == Kind::Mean;
    kernel_ = visit_float(x.dtype, [&]<class T>(T) {
      return adds && lines().is_whole(0, kVectorLanes<T>) ? reduce_kernel<T, true> : reduce_kernel<T, false>;
    });
  }

  const Lines<2>& lines() const { return prepared_.lines; }

  void run(Stream& stream, const void* input, void* output) const {
    Reduction parameters = prepared_;
    parameters.input = input;
    parameters.output.data = output;
    launch(stream, kernel_, {{unsigned(prepared_.lines.blocks()), unsigned(parts_)}, kBlockSize}, parameters);
  }

 private:
  static float identity_of(Kind kind) {
    return kind == Kind::Max ? -INFINITY : kind == Kind::Min ? INFINITY : kind == Kind::Product ? 1.0F : 0.0F;
  }

  Reduction prepared_;
  int64_t parts_;
  void (*kernel_)(Reduction);
};

Launch prepare_reduce(const Problem& problem, Workshop& workshop) {
  const ops::Reduce& op = *problem.op.as<ops::Reduce>();
  const Operand& x = problem.input(0);
  const int multiprocessors = card(workshop.place.index).multiprocessors;
  const float scale = op.kind == Kind::Mean ? 1 / float(x.shape[op.axis]) : 1;
  const Pass whole(op, x, problem.output(), scale, multiprocessors);
  const int64_t parts = whole.lines().useful_parts(multiprocessors);
  if (parts == 1) return {[whole](const Call& call) { whole.run(call.stream, call.input(0), call.output()); }};

  // The parts are the outermost axis, so that the other axes merge and align as they do in a dense output.
  Operand partial{{{DType::F32, x.shape.with(op.axis, parts)}, row_major_strides(problem.output().shape)}, true};
  partial.strides[op.axis] = problem.output().shape.count();
  const Pass first(op, x, partial, 1, multiprocessors);
  const Pass second(op, partial, problem.output(), scale, multiprocessors);
  const auto run = [first, second](const Call& call) {
    first.run(call.stream, call.input(0), call.scratch);
    second.run(call.stream, call.scratch, call.output());
  };
  return {run, size_t(partial.extent().end), text(parts, " parts")};
}

struct Normalisation {
  const void* input;
  void* output;
  float inverse_temperature;
  bool logarithm;
  Lines<2> lines;
};

/// A line of one batch is read once, and stays in registers.
template <class T, bool kWhole>
__global__ void __launch_bounds__(kBlockSize) softmax_kernel(const __grid_constant__ Normalisation p) {
  constexpr int kLanes = kVectorLanes<T>;
  ptx::release_next_kernel();
  const auto member = p.lines.member();
  Lanes<T> batch[kBatchSteps];
  const auto for_each_step = [&](bool load, auto visit) {
    p.lines.for_each_step<kWhole>(static_cast<const T*>(p.input), member, 0, p.lines.length, load, T(-INFINITY), batch,
                                  visit);
  };
  const bool reloads = p.lines.length > p.lines.batch_length();
  ptx::await_previous_kernel();

  auto largest = Lanes<float, kLanes>::filled(-INFINITY);
  for_each_step(true, [&](const auto& x, int64_t, int) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) largest.values[i] = fmaxf(largest.values[i], x.values[i]);
  });
  p.lines.share_totals(largest.values, Larger{});

  const float to_power = p.inverse_temperature * activation::kLog2E;
  const auto total_of = [&](auto term) {
    Lanes<float, kLanes> totals{};
    for_each_step(reloads, [&](const auto& x, int64_t, int) {
      totals.add(totals.of([&](int i) { return term(x[i] - largest[i]); }));
    });
    p.lines.share_totals(totals.values, Add{});
    return totals;
  };
  // A logarithm keeps the smallest terms by counting the largest, which are ones, apart.
  auto sums = total_of([&](float below) { return p.logarithm && below == 0 ? 0 : ptx::fast_exp2(below * to_power); });
  if (p.logarithm) {
    const auto ties = total_of([](float below) { return below == 0 ? 1.0F : 0.0F; });
    sums = sums.of([&](int i) { return log1pf(sums[i] + (ties[i] - 1)); });
  } else {
    sums = sums.of([&](int i) { return ptx::fast_reciprocal(sums[i]); });
  }

  for_each_step(reloads, [&](auto x, int64_t start, int step) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      const float below = x.values[i] - largest.values[i];
      x.values[i] = p.logarithm ? below * p.inverse_temperature - sums[i] : ptx::fast_exp2(below * to_power) * sums[i];
    }
    p.lines.chunks.access[1].store<kWhole>(static_cast<T*>(p.output) + p.lines.offset(1, member, start, step),
                                           p.lines.lanes_at(member, start, step), x.template as<T>());
  });
}

Launch prepare_softmax(const Problem& problem, Workshop& workshop) {
  const ops::Softmax& op = *problem.op.as<ops::Softmax>();
  const Operand& x = problem.input(0);
  const Normalisation prepared{nullptr,
                               nullptr,
                               1 / op.temperature,
                               op.logarithm,
                               {{&x, &problem.output()},
                                op.axis,
                                int(kVectorAlignment / byte_size(x.dtype)),
                                card(workshop.place.index).multiprocessors}};
  const auto kernel = visit_float(x.dtype, [&]<class T>(T) {
    const bool whole = prepared.lines.is_whole(0, kVectorLanes<T>) && prepared.lines.is_whole(1, kVectorLanes<T>);
    return whole ? softmax_kernel<T, true> : softmax_kernel<T, false>;
  });
  return {[=](const Call& call) {
    Normalisation parameters = prepared;
    parameters.input = call.input(0);
    parameters.output = call.output();
    launch(call.stream, kernel, {unsigned(prepared.lines.blocks()), kBlockSize}, parameters);
  }};
}

}  // namespace

const Kernel kReduceKernel{
    .name = "reduce",
    .accepts = is_float_kind_of<ops::Reduce>,
    .format = nullptr,
    .prepare = prepare_reduce,
};

const Kernel kSoftmaxKernel{
    .name = "softmax",
    .accepts = is_float_kind_of<ops::Softmax>,
    .format = nullptr,
    .prepare = prepare_softmax,
};

}  // namespace convlite::cuda
