#include "cuda/conv/shape.hpp"

#include "cuda/conv/fused_ops.hpp"

namespace convlite::cuda {

namespace {

const ops::IntegerConv* integer_conv_of(const Op& op) {
  const auto* stem = op.as<IntegerStem>();
  return stem != nullptr ? &stem->main : op.as<ops::IntegerConv>();
}

std::optional<ops::Conv> conv_of(const Op& op) {
  if (const auto* conv = op.as<ops::Conv>()) return *conv;
  if (const auto* projected = op.as<ProjectedConv>()) return projected->main;
  if (const auto* pooled = op.as<PooledConv>()) return pooled->main;
  if (const auto* integer = integer_conv_of(op))
    return ops::Conv{ops::Conv::Kind::Plain, integer->window, integer->groups, integer->epilogue};
  return std::nullopt;
}

}  // namespace

std::optional<ConvShape> ConvShape::of(const Problem& problem) {
  const std::optional<ops::Conv> conv = conv_of(problem.op);
  if (!conv) return std::nullopt;
  const bool is_pooled = pool_of(problem.op).has_value();
  const Operand& x = problem.input(ops::kInput);
  const Operand& y = problem.output();
  constexpr int64_t kLimit = (int64_t{1} << 31) - (1 << 20);
  for (const Operand* operand : {&x, &y}) {
    const Shape& shape = operand->shape;
    if (operand->dtype == DType::F64 || shape.count() == 0 || std::max(shape[1], shape.count() / shape[1]) > kLimit)
      return std::nullopt;
  }
  if (problem.input(ops::kWeight).shape.count() / y.shape[1] > kLimit) return std::nullopt;

  const auto is_fixed = [&](int index) { return !problem.input(index) || problem.input(index).constant; };
  ConvShape shape{.conv = *conv,
                  .dtype = is_half(x.dtype) ? x.dtype : y.dtype,
                  .images = int(x.shape[0]),
                  .height = int(x.shape[2]),
                  .width = int(x.shape[3]),
                  .out_height = int(is_pooled ? conv->window.y.output_size(x.shape[2]) : y.shape[2]),
                  .out_width = int(is_pooled ? conv->window.x.output_size(x.shape[3]) : y.shape[3]),
                  .groups = int(conv->groups),
                  .channels = int(x.shape[1] / conv->groups),
                  .filters = int(y.shape[1] / conv->groups),
                  .has_residual = bool(problem.input(ops::kResidual)),
                  .has_constant_weights = bool(problem.input(ops::kWeight).constant),
                  .has_constant_coefficients = is_fixed(ops::kWeight) && is_fixed(ops::kScale) && is_fixed(ops::kBias),
                  .is_pooled = is_pooled};
  if (const ops::IntegerConv* integer = integer_conv_of(problem.op)) {
    shape.integer = *integer;
    shape.dtype = is_float(x.dtype) ? DType::U8 : x.dtype;
    shape.has_usual_integers = shape.dtype == DType::U8 &&
                               (!integer->residual || integer->residual->dtype == DType::U8) && !is_half(y.dtype) &&
                               shape.has_constant_coefficients;
  }
  if (const auto* projected = problem.op.as<ProjectedConv>()) {
    const Shape& side = problem.input(ProjectedConv::kSideInput).shape;
    shape.side_channels = int(side[1]);
    shape.side_stride = int(projected->side_stride);
    shape.side_height = int(side[2]);
    shape.side_width = int(side[3]);
  }
  return shape;
}

bool ConvShape::reaches_padding() const {
  const auto reaches = [](const ops::WindowAxis& axis, int input, int output) {
    return axis.pad_begin > 0 || axis.source(output - 1, axis.size - 1) >= input;
  };
  return reaches(conv.window.y, height, out_height) || reaches(conv.window.x, width, out_width);
}

Format matrix_kernel_format(const Problem& problem, int index) {
  const bool is_side = problem.op.as<ProjectedConv>() != nullptr && index == ProjectedConv::kSideInput;
  if (index == ops::kInput || index == ops::kResidual || is_side) return {Format::ChannelsLast, kVectorAlignment};
  if (index == Kernel::kOutput) return {Format::ChannelsLast, kVectorAlignment, false};
  const bool is_position = problem.op.as<ops::Conv>() != nullptr && index >= ops::kOffset;
  return {is_position ? Format::Any : Format::Packed};
}

}  // namespace convlite::cuda
