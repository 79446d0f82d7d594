#include "ops/op.hpp"

namespace convlite {
namespace {

Tensor apply_view(const Op& op, Tensor source, const TensorType& type) {
  std::optional<View> view = op.view(source);
  if (!view) {
    const Tensor dense = Tensor::empty(source);
    copy_elements(source, dense);
    source = dense;
    view = op.view(source);
  }
  const int64_t bit_offset = view->offset * bit_width(type.dtype);
  if (bit_offset % 8 != 0) fail(ErrorCode::Unsupported, "a view of ", type.dtype, " data must start on a byte");
  return {{type, view->strides}, source.as<char>() + bit_offset / 8, source.owner};
}

}  // namespace

std::vector<Tensor> evaluate(const Op& op, const std::vector<Tensor>& inputs) {
  std::vector<const TensorType*> types;
  types.reserve(inputs.size());
  for (const Tensor& input : inputs) types.push_back(input ? &input : nullptr);
  const Types output_types = op.infer(InputTypes(types));
  if (op.is_view()) return {apply_view(op, inputs[0], output_types[0])};
  std::vector<Tensor> outputs;
  for (const TensorType& type : output_types) outputs.push_back(Tensor::empty(type));
  const auto has_elements = [](const Tensor& output) { return output.shape.count() > 0; };
  if (std::ranges::any_of(outputs, has_elements)) op.reference(inputs, outputs);
  return outputs;
}

}  // namespace convlite
