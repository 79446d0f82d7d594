#include "ops/epilogue.hpp"

namespace convlite::ops {

void Epilogue::validate(InputTypes in, const Shape& result, int channel_axis) const {
  require(activation.is_activation() && after_residual.is_activation(), "an epilogue takes only activations");
  for (const auto& [index, name] : {std::pair(kBias, "bias"), std::pair(kScale, "scale")}) {
    if (const TensorType* type = in.find(index)) {
      require(type->shape == Shape{result[channel_axis]} && is_float(type->dtype), name, " is ", *type,
              ", but must hold one float for each of ", result[channel_axis], " output channels");
    }
  }
  if (const TensorType* residual = in.find(kResidual)) {
    const TensorType expected{in[kInput].dtype, result};
    require(*residual == expected, "residual is ", *residual, ", not ", expected);
  }
}

double Epilogue::reference(const Tensors& in, const Shape& at, int channel_axis, double sum) const {
  const Shape channel{at[channel_axis]};
  if (in[kScale]) sum *= in[kScale].real(channel);
  if (in[kBias]) sum += in[kBias].real(channel);
  sum = activation.reference(sum);
  if (in[kResidual]) sum += in[kResidual].real(at);
  return after_residual.reference(sum);
}

}  // namespace convlite::ops
