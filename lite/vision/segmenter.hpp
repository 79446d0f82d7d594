// Pictures in, a class for each of their pixels out.
#pragma once

#include "lite/vision/task.hpp"

namespace convlite::vision {

class Segmenter final : public Task {
 public:
  Segmenter(const Model& model, const Entries& entries);
  /// For each picture a uint8 tensor on the host, of its height and width.
  std::vector<Tensor> run(std::span<const Tensor> pictures);

 private:
  Values lower(const HeadInputs& in);
};

}  // namespace convlite::vision
