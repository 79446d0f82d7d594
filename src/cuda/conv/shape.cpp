#include "cuda/conv/shape.hpp"

#include "cuda/conv/fused_ops.hpp"

namespace convlite::cuda {

std::optional<ConvShape> ConvShape::of(const Problem& problem) {
  const auto* projected = problem.op.as<ProjectedConv>();
  const auto* pooled = problem.op.as<PooledConv>();
  const ops::Conv* conv = projected != nullptr ? &projected->main
                          : pooled != nullptr  ? &pooled->main
                                               : problem.op.as<ops::Conv>();
  if (conv == nullptr) return std::nullopt;
  const Operand& x = problem.input(ops::kInput);
  const Operand& y = problem.output();
  constexpr int64_t kLimit = (int64_t{1} << 31) - (1 << 20);
  for (const Operand* operand : {&x, &y}) {
    const Shape& shape = operand->shape;
    if (operand->dtype == DType::F64 || shape.count() == 0 || std::max(shape[1], shape.count() / shape[1]) > kLimit)
      return std::nullopt;
  }
  if (problem.input(ops::kWeight).shape.count() / y.shape[1] > kLimit) return std::nullopt;

  ConvShape shape{.conv = *conv,
                  .dtype = is_half(x.dtype) ? x.dtype : y.dtype,
                  .images = int(x.shape[0]),
                  .height = int(x.shape[2]),
                  .width = int(x.shape[3]),
                  .out_height = int(pooled != nullptr ? conv->window.y.output_size(x.shape[2]) : y.shape[2]),
                  .out_width = int(pooled != nullptr ? conv->window.x.output_size(x.shape[3]) : y.shape[3]),
                  .groups = int(conv->groups),
                  .channels = int(x.shape[1] / conv->groups),
                  .filters = int(y.shape[1] / conv->groups),
                  .has_residual = bool(problem.input(ops::kResidual)),
                  .has_constant_weights = bool(problem.input(ops::kWeight).constant),
                  .is_pooled = pooled != nullptr};
  if (projected != nullptr) {
    const Shape& side = problem.input(ProjectedConv::kSideInput).shape;
    shape.side_channels = int(side[1]);
    shape.side_stride = int(projected->side_stride);
    shape.side_height = int(side[2]);
    shape.side_width = int(side[3]);
  }
  return shape;
}

Format matrix_kernel_format(const Problem& problem, int index) {
  const bool is_side = problem.op.as<ProjectedConv>() != nullptr && index == ProjectedConv::kSideInput;
  if (index == ops::kInput || index == ops::kResidual || is_side) return {Format::ChannelsLast, kVectorAlignment};
  if (index == Kernel::kOutput) return {Format::ChannelsLast, kVectorAlignment, false};
  const bool is_position = problem.op.as<ops::Conv>() != nullptr && index >= ops::kOffset;
  return {is_position ? Format::Any : Format::Packed};
}

}  // namespace convlite::cuda
