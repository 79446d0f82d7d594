// Pictures in, boxes out.
#pragma once

#include "lite/vision/task.hpp"

namespace convlite::vision {

/// Corners are in the picture's own pixels, and are not clipped to it.
struct Detection {
  float x1;
  float y1;
  float x2;
  float y2;
  float score;
  int32_t label;
};

class Detector final : public Task {
 public:
  Detector(const Model& model, const Entries& entries);
  /// For each picture all of its detections, by falling score.
  std::vector<std::vector<Detection>> run(std::span<const Tensor> pictures);

 private:
  Values lower(const HeadInputs& in);

  int32_t first_label_ = 0;
  /// The detections a picture has room for. A picture with more is run again, and the room stays larger.
  int64_t capacity_ = 512;
};

}  // namespace convlite::vision
