#include "cpu/conv/algorithms.hpp"

#include "cpu/conv/loaders.hpp"
#include "cpu/gemm/quads.hpp"
#include "cpu/kernels.hpp"

namespace convlite::cpu {
namespace {

bool accepts(const Problem& problem) {
  if (is_u8_convolution(problem))
    return problem.op.as<ops::IntegerConv>()->groups == 1 || problem.input(ops::kWeight).shape[1] % kQuad == 0;
  if (!is_f32_convolution(problem)) return false;
  const ops::Conv::Kind kind = problem.op.as<ops::Conv>()->kind;
  return kind == ops::Conv::Kind::Plain || kind == ops::Conv::Kind::Deformable;
}

Format format(const Problem& problem, int index) {
  if (index != ops::kInput) return convolution_format(problem, index);
  const bool takes_any = takes_any_layout(problem);
  if (!is_integer_conv(problem)) return {takes_any ? Format::Any : Format::ChannelsLast};
  return takes_any ? Format{.order = Format::RowMajor, .required = false} : Format{Format::ChannelsLast, kQuad};
}

/// Whether bfloat16 was asked for, or is the model's own type, and the channels pair up.
bool suits_pairs(const Problem& problem, const Machine& machine) {
  const ops::Conv& conv = *problem.op.as<ops::Conv>();
  const Operand& weight = problem.input(ops::kWeight);
  return machine.simd.pairs.multiply != nullptr && machine.precision.value_or(weight.dtype) == DType::BF16 &&
         conv.kind == ops::Conv::Kind::Plain && weight.shape[1] % 2 == 0 &&
         problem.input(ops::kInput).shape[1] >= kManyChannels;
}

Launch prepare(const Problem& problem, Workshop& workshop) {
  const std::vector<Algorithm> algorithms = algorithms_by_cost(problem, machine_of(workshop));
  return prepare_convolution(problem, workshop, algorithms[workshop.choose(algorithms.size())]);
}

}  // namespace

std::vector<Algorithm> algorithms_by_cost(const Problem& problem, const Machine& machine) {
  const Geometry geometry = direct_geometry(problem, machine.simd, false);
  const Routines& simd = machine.simd;
  if (is_integer_conv(problem)) return {{.cycles = direct_cycles(geometry, simd, simd.matrix_speed)}};
  const bool in_pairs = suits_pairs(problem, machine);
  std::vector<Algorithm> algorithms{
      {.in_pairs = in_pairs,
       .cycles = in_pairs ? direct_cycles(geometry, simd, simd.matrix_speed) / 2 : direct_cycles(geometry, simd)}};
  if (suits_lanes(geometry, simd)) algorithms.push_back({.in_lanes = true, .cycles = cycles_in_lanes(geometry, simd)});
  std::ranges::copy(winograd_algorithms(geometry, simd, bool(problem.input(ops::kWeight).constant)),
                    std::back_inserter(algorithms));
  std::ranges::sort(algorithms, {}, &Algorithm::cycles);
  return algorithms;
}

Launch prepare_convolution(const Problem& problem, Workshop& workshop, const Algorithm& algorithm) {
  if (algorithm.in_lanes) return prepare_in_lanes(problem, workshop);
  return algorithm.winograd != nullptr ? prepare_winograd(problem, workshop, algorithm)
                                       : prepare_direct(problem, workshop, algorithm.in_pairs);
}

bool is_f32_convolution(const Problem& problem) {
  const Operand& input = problem.input(ops::kInput);
  return problem.op.as<ops::Conv>() != nullptr && is_f32(input) && is_f32(problem.output()) && input.shape.count() > 0;
}

bool is_u8_convolution(const Problem& problem) {
  const auto* conv = problem.op.as<ops::IntegerConv>();
  const auto is_unsigned = [](const std::optional<ops::Quantisation>& grid) {
    return !grid || grid->dtype == DType::U8;
  };
  const Operand& input = problem.input(ops::kInput);
  return conv != nullptr && input.dtype == DType::U8 && input.shape.count() > 0 && is_unsigned(conv->before_residual) &&
         is_unsigned(conv->residual) && is_unsigned(conv->result) && conv->float_result == DType::F32;
}

Format convolution_format(const Problem& /*problem*/, int index) {
  if (index == ops::kOffset || index == ops::kMask) return {};
  const bool is_filter = index == ops::kWeight || index == ops::kBias || index == ops::kScale;
  return {is_filter ? Format::Packed : Format::ChannelsLast};
}

const Kernel kConvolutionKernel{"convolution", accepts, format, prepare};

}  // namespace convlite::cpu
