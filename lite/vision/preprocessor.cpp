#include "lite/vision/preprocessor.hpp"

namespace convlite::vision {

// No result depends on the model's layers, so the plan leaves them out.
Preprocessor::Preprocessor(const Model& model, const Entries& entries)
    : Task(model, entries, {{picture_port(model).dtype}, [](const HeadInputs& in) { return Values{in.prepared}; }}) {
  pipeline_.plan(0);
}

std::vector<Tensor> Preprocessor::run(std::span<const Tensor> pictures) {
  std::vector<Tensor> inputs;
  for (const std::span<const Tensor> batch : pipeline_.batches(pictures)) {
    Tensor input = pipeline_.run(batch, 0)[0];
    input.shape[0] = 1;
    for (size_t i = 0; i < batch.size(); ++i) {
      inputs.push_back(input);
      input.data = input.as<char>() + byte_size(input.dtype, input.shape.count());
    }
  }
  return inputs;
}

}  // namespace convlite::vision
