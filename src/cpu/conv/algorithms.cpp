#include "cpu/conv/algorithms.hpp"

#include "cpu/kernels.hpp"

namespace convlite::cpu {
namespace {

bool accepts(const Problem& problem) {
  if (!is_f32_convolution(problem)) return false;
  const ops::Conv::Kind kind = problem.op.as<ops::Conv>()->kind;
  return kind == ops::Conv::Kind::Plain || kind == ops::Conv::Kind::Deformable;
}

/// A network's first layer reads its few channels in whatever layout the caller has them.
Format format(const Problem& problem, int index) {
  constexpr int64_t kFewChannels = 4;
  const bool is_stem =
      problem.op.as<ops::Conv>()->kind == ops::Conv::Kind::Plain && problem.input(ops::kInput).shape[1] <= kFewChannels;
  return index == ops::kInput && is_stem ? Format{} : convolution_format(problem, index);
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const Geometry geometry(problem);
  if (!suits_winograd(geometry)) return prepare_direct(problem, workshop);
  const Routines& simd = machine_of(workshop).simd;
  std::vector<std::pair<double, const Winograd*>> by_cost{{direct_cycles(geometry, simd), nullptr}};
  for (const Winograd& each : simd.winograd) by_cost.emplace_back(winograd_cycles(geometry, simd, each), &each);
  std::ranges::sort(by_cost);
  const Winograd* chosen = by_cost[workshop.choose(by_cost.size())].second;
  return chosen != nullptr ? prepare_winograd(problem, workshop, *chosen) : prepare_direct(problem, workshop);
}

}  // namespace

bool is_f32_convolution(const Problem& problem) {
  const Operand& input = problem.input(ops::kInput);
  return problem.op.as<ops::Conv>() != nullptr && is_f32(input) && is_f32(problem.output()) && input.shape.count() > 0;
}

Format convolution_format(const Problem& /*problem*/, int index) {
  if (index == ops::kOffset || index == ops::kMask) return {};
  const bool is_filter = index == ops::kWeight || index == ops::kBias || index == ops::kScale;
  return {is_filter ? Format::Packed : Format::ChannelsLast};
}

const Kernel kConvolutionKernel{"convolution", accepts, format, prepare};

}  // namespace convlite::cpu
