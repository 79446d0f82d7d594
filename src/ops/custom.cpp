#include "ops/custom.hpp"

namespace convlite::ops {

const CustomLayer::Compute& Custom::function_for(Place place) const {
  const CustomLayer::Compute& function = place.is_host() ? layer->cpu : layer->cuda;
  if (!function) fail(ErrorCode::Unsupported, "the custom operator ", name, " has no function for ", place);
  return function;
}

void Custom::reference(const Tensors& in, const Tensors& out) const {
  std::vector<Tensor> inputs(in.size());
  for (int i = 0; i < in.size(); ++i) {
    if (!in[i]) continue;
    inputs[i] = Tensor::empty(in[i]);
    copy_elements(in[i], inputs[i]);
  }
  std::vector<Tensor> outputs(out.size());
  for (int i = 0; i < out.size(); ++i) outputs[i] = Tensor::empty(out[i]);
  function_for(Place{})(inputs, outputs, nullptr);
  for (int i = 0; i < out.size(); ++i) copy_elements(outputs[i], out[i]);
}

}  // namespace convlite::ops
