// Pictures in, the tensors that the model would see out.
#pragma once

#include "lite/vision/task.hpp"

namespace convlite::vision {

class Preprocessor final : public Task {
 public:
  Preprocessor(const Model& model, const Entries& entries);
  /// For each picture a tensor on the host, with the type and layout of the model's input and a batch of one.
  std::vector<Tensor> run(std::span<const Tensor> pictures);
  /// The settings in force, wherever each came from.
  const Entries& settings() const { return settings_.all(); }
};

}  // namespace convlite::vision
