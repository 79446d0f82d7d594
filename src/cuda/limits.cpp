#include "cuda/limits.hpp"

#include "cuda/conv/shape.hpp"
#include "cuda/kernels/fusions.hpp"
#include "cuda/runtime/exit.hpp"
#include "ops/contraction.hpp"
#include "ops/matmul.hpp"

namespace convlite::cuda {
namespace {

/// Zero for operators that are not products.
double multiplies_of(const Problem& problem) {
  const auto count = [](const Shape& shape) { return double(shape.count()); };
  const Shape& first = problem.input(0).shape;
  if (const std::optional<ConvShape> conv = ConvShape::of(problem)) {
    return double(conv->pixels()) * conv->groups * conv->filters *
           (double(conv->channels) * conv->taps() + conv->side_channels);
  }
  if (problem.op.as<ops::MatMul>() != nullptr) return count(problem.output().shape) * double(first.back());
  if (const auto* contract = problem.op.as<ops::Contract>()) {
    return count(problem.output().shape) * count(first.sub(first.rank() - contract->depth_axes, first.rank()));
  }
  if (problem.op.as<Attention>() == nullptr) return 0;
  return (count(first) + count(problem.output().shape)) * double(problem.input(Attention::kKeys).shape.back());
}

/// One multiprocessor's dense 16-bit multiplies in a cycle, with float32 sums.
double multiplies_a_cycle(int capability) {
  return capability / 10 == 10 ? 4096 : capability == 90 ? 2048 : capability == 80 ? 1024 : 512;
}

/// Against 16 bits. Float32 takes three TF32 products, each at half the rate.
double slowdown(DType dtype) { return ops::is_byte(dtype) ? 0.5 : is_half(dtype) ? 1 : 6; }

double attribute(cudaDeviceAttr which, const Card& card) {
  const Visit visit;
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, card.index), "describe a GPU");
  return value;
}

}  // namespace

Limits limits_of(const Problem& problem, const Card& card) {
  const std::optional<ConvShape> conv = ConvShape::of(problem);
  const DType input = problem.input(0).dtype;
  const DType dtype = conv ? conv->dtype : is_half(input) ? input : problem.output().dtype;
  double bytes = 0;
  for (const std::vector<Operand>* operands : {&problem.inputs, &problem.outputs}) {
    for (const Operand& operand : *operands) {
      if (!operand) continue;
      // Filters are read as they were packed, and a broadcast operand only once.
      const DType stored = conv && operand.constant ? dtype : operand.dtype;
      bytes += double(std::min(byte_size(stored, operand.shape.count()), operand.extent().size()));
    }
  }
  const double cycles_a_microsecond = attribute(cudaDevAttrClockRate, card) / 1e3;
  const double bytes_a_microsecond =
      2 * attribute(cudaDevAttrMemoryClockRate, card) / 1e3 * attribute(cudaDevAttrGlobalMemoryBusWidth, card) / 8;
  return {multiplies_of(problem) * slowdown(dtype) /
              (multiplies_a_cycle(card.capability) * card.multiprocessors * cycles_a_microsecond),
          bytes / bytes_a_microsecond};
}

}  // namespace convlite::cuda
