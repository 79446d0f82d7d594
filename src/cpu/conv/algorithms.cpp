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
  const std::vector<Algorithm> algorithms = algorithms_by_cost(Geometry(problem), machine_of(workshop).simd);
  return prepare_convolution(problem, workshop, algorithms[workshop.choose(algorithms.size())].winograd);
}

}  // namespace

std::vector<Algorithm> algorithms_by_cost(const Geometry& geometry, const Routines& simd) {
  std::vector<Algorithm> algorithms{{direct_cycles(geometry, simd), nullptr}};
  if (!suits_winograd(geometry)) return algorithms;
  for (const Winograd& each : simd.winograd) algorithms.push_back({winograd_cycles(geometry, simd, each), &each});
  std::ranges::sort(algorithms, {}, &Algorithm::cycles);
  return algorithms;
}

Launch prepare_convolution(const Problem& problem, Workshop& workshop, const Winograd* winograd) {
  return winograd != nullptr ? prepare_winograd(problem, workshop, *winograd) : prepare_direct(problem, workshop);
}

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
