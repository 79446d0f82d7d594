// Pictures in, their likeliest classes out.
#pragma once

#include "lite/vision/task.hpp"

namespace convlite::vision {

struct Prediction {
  int32_t label;
  float score;  ///< A probability.
};

class Classifier final : public Task {
 public:
  Classifier(const Model& model, const Entries& entries);
  /// For each picture its "top" classes, the likeliest first.
  std::vector<std::vector<Prediction>> run(std::span<const Tensor> pictures);

 private:
  Values lower(const HeadInputs& in);

  int64_t top_;
};

}  // namespace convlite::vision
