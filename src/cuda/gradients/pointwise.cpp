#include "cuda/gradients/pointwise.hpp"

#include <array>

#include "cuda/kernels/bare_matmul.hpp"
#include "ops/conv.hpp"
#include "ops/gradients.hpp"
#include "ops/matmul.hpp"

namespace convlite::cuda {
namespace {

// Measured on an H100.
constexpr LargeProduct kLargeLayer{.multiplies = 1e8, .side = 96};
/// cuBLAS divides a long sum badly where the result is small and its tiles are not full.
constexpr LargeProduct kLargeRaggedGradient{.multiplies = 1e8, .side = 256};
constexpr int kTileSide = 64;

/// A channels-last tensor as [pixels, channels], or the other way round.
Operand as_matrix(Operand tensor, bool transposed = false) {
  const Shape order = transposed ? Shape{1, 0} : Shape{0, 1};
  tensor.strides = Shape{tensor.pixel_pitch(), 1}.permuted(order);
  tensor.shape = Shape{tensor.shape.count() / tensor.shape[1], tensor.shape[1]}.permuted(order);
  return tensor;
}

}  // namespace

std::optional<Launch> prepare_pointwise_in_cublas(const Problem& problem, Workshop& workshop) {
  const Operand& result = problem.output();
  if (!is_half(result.dtype) || !satisfies(result, {Format::ChannelsLast})) return std::nullopt;
  const auto prepare = [&](const Operand& first, const Operand& second, const LargeProduct& least = kLargeLayer) {
    return prepare_in_cublas({ops::MatMul{}, {first, second}, {as_matrix(result)}}, least, workshop);
  };
  if (const auto* conv = problem.op.as<ops::Conv>()) {
    const bool is_bare = !problem.input(ops::kBias) && !problem.input(ops::kScale) && !problem.input(ops::kResidual) &&
                         conv->epilogue.activation.is_identity() && conv->epilogue.after_residual.is_identity();
    if (!is_bare || !conv->window.is_pointwise() || conv->groups > 1) return std::nullopt;
    return prepare(as_matrix(problem.input(ops::kInput)),
                   as_matrix(problem.input(ops::kWeight), conv->kind == ops::Conv::Kind::Plain));
  }
  using Op = ops::FilterGradient;
  const Op& op = *problem.op.as<Op>();
  if (op.scale != 1 || !op.window.is_pointwise() || op.groups > 1) return std::nullopt;
  const bool is_ragged = result.shape[0] % kTileSide != 0 || result.shape[1] % kTileSide != 0;
  std::optional<Launch> product =
      prepare(as_matrix(problem.input(Op::kGradient), true), as_matrix(problem.input(Op::kPictures)),
              is_ragged ? kLargeRaggedGradient : kLargeLayer);
  if (!product) return product;
  product->run = [run = product->run](const Call& call) {
    const std::array factors{call.inputs[Op::kGradient], call.inputs[Op::kPictures]};
    run({factors.data(), call.outputs, call.scratch, call.stream});
  };
  return product;
}

}  // namespace convlite::cuda
