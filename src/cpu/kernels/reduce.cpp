// Reductions, softmax and layer norm, along any axis of any layout.
#include "ops/reduce.hpp"

#include "cpu/kernels.hpp"
#include "cpu/kernels/lines.hpp"
#include "ops/norm.hpp"

namespace convlite::cpu {
namespace {

constexpr int64_t kShortLine = 12;

Fold fold_of(ops::Reduce::Kind kind) {
  using enum ops::Reduce::Kind;
  return kind == Max ? Fold::Max : kind == Min ? Fold::Min : kind == Product ? Fold::Product : Fold::Sum;
}

Launch prepare_reduce(const Problem& problem, Workshop& workshop) {
  constexpr int64_t kMostRows = 512;
  constexpr int64_t kCycles = 3;
  const ops::Reduce& reduce = *problem.op.as<ops::Reduce>();
  const Machine& machine = machine_of(workshop);
  const Lines lines(problem, reduce.axis, kMostRows, machine.team);
  const Fold fold = fold_of(reduce.kind);
  const float factor = reduce.kind == ops::Reduce::Kind::Mean ? 1 / float(lines.length()) : 1;
  size_t bytes = 0;
  const Scratch<float> staging(bytes, std::max(lines.length(), kMostRows), machine.team.size());
  const auto run = [=](const Call& call) {
    lines.run(machine.team, call, kCycles, [&](const Block& in, const Block& out, Extent extent, int seat) {
      const Routines& simd = machine.simd;
      float* staged = staging.in(call, seat);
      if (in.step == 1) {
        simd.fold_columns(fold, {in.row<const float>(0), in.pitch}, extent, factor, {out.row<float>(0), out.pitch});
      } else if (in.pitch == 1) {
        simd.fold_rows(fold, {in.row<const float>(0), in.step}, {extent.columns, extent.rows}, factor, staged);
        scatter(simd, {staged}, {DType::F32, out.data, 0, out.pitch}, {1, extent.rows});
      } else {
        for (int64_t row = 0; row < extent.rows; ++row) {
          gather(simd, in.moved(row * in.pitch), {staged}, {1, extent.columns});
          simd.fold_columns(fold, {staged}, {1, extent.columns}, factor, {out.row<float>(row)});
        }
      }
    });
  };
  return {run, bytes};
}

/// For short lines, which would leave most of a vector empty: each lane takes a line of its own.
Launch prepare_short_softmax(const Problem& problem, Workshop& workshop) {
  using Kind = ops::Binary::Kind;
  constexpr int64_t kMostRows = 256;
  constexpr int64_t kCycles = 6;
  const ops::Softmax softmax = *problem.op.as<ops::Softmax>();
  const Machine& machine = machine_of(workshop);
  const Lines lines(problem, softmax.axis, kMostRows, machine.team);
  return {[=](const Call& call) {
    lines.run(machine.team, call, kCycles, [&](const Block& in, const Block& out, Extent block, int /*seat*/) {
      const Routines& simd = machine.simd;
      alignas(64) float terms[kShortLine * kMostRows];
      alignas(64) float totals[kMostRows];
      const Sink rows{terms, kMostRows};
      const Extent extent{block.columns, block.rows};
      gather(simd, in.transposed(), rows, extent);
      simd.fold_rows(Fold::Max, rows, extent, 1, totals);
      simd.binary(Kind::Sub, rows, {totals}, rows, extent);
      simd.unary({ops::Function::Kind::Exp}, rows, rows, extent);
      simd.fold_rows(Fold::Sum, rows, extent, 1, totals);
      simd.binary(Kind::Div, rows, {totals}, rows, extent);
      scatter(simd, rows, out.transposed(), extent);
    });
  }};
}

Launch prepare_softmax(const Problem& problem, Workshop& workshop) {
  constexpr int64_t kCycles = 16;
  const ops::Softmax softmax = *problem.op.as<ops::Softmax>();
  if (problem.output().shape[softmax.axis] <= kShortLine && softmax.temperature == 1 && !softmax.logarithm) {
    return prepare_short_softmax(problem, workshop);
  }
  return launch_lines(problem, workshop, softmax.axis, kCycles,
                      [=](const Routines& simd, const Call&, Source in, Sink out, Extent extent) {
                        simd.softmax(in, 1 / softmax.temperature, softmax.logarithm, out, extent);
                      });
}

Launch prepare_layer_norm(const Problem& problem, Workshop& workshop) {
  using ops::LayerNorm;
  constexpr int64_t kCycles = 12;
  const LayerNorm norm = *problem.op.as<LayerNorm>();
  return launch_lines(problem, workshop, problem.output().shape.rank() - 1, kCycles,
                      [=](const Routines& simd, const Call& call, Source in, Sink out, Extent extent) {
                        simd.normalise(in, norm.epsilon, norm.centred, call.input<float>(LayerNorm::kScale),
                                       call.input<float>(LayerNorm::kBias), out, extent);
                      });
}

Format layer_norm_format(const Problem& /*problem*/, int index) { return {index > 0 ? Format::RowMajor : Format::Any}; }

template <class T>
bool accepts(const Problem& problem) {
  const auto is_usable = [](const Operand& input) { return !input || (is_f32(input) && input.shape.count() > 0); };
  return problem.op.as<T>() != nullptr && std::ranges::all_of(problem.inputs, is_usable);
}

}  // namespace

const Kernel kReduceKernel{"reduce", accepts<ops::Reduce>, nullptr, prepare_reduce};
const Kernel kSoftmaxKernel{"softmax", accepts<ops::Softmax>, nullptr, prepare_softmax};
const Kernel kLayerNormKernel{"layer norm", accepts<ops::LayerNorm>, layer_norm_format, prepare_layer_norm};

}  // namespace convlite::cpu
