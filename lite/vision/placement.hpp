// Where a picture of any size lands in a network's input.
#pragma once

#include "lite/vision/settings.hpp"
#include "ops/pictures.hpp"

namespace convlite::vision {

class Placement {
 public:
  /// Reads the "fit", "rounding", "centring" and "crop" settings, for an input of this size.
  Placement(const Settings& settings, int64_t height, int64_t width);

  /// Fills in the rectangle of a row whose size is set, and returns the frame that maps results back.
  ops::Frame place(ops::PictureRow& row) const;
  /// Part of a picture may lie outside the input.
  bool crops() const { return fit_ == Fit::Crop; }

 private:
  enum class Fit { Stretch, Letterbox, Centre, Corner, Crop };

  Fit fit_;
  bool rounds_to_nearest_;
  bool centres_to_even_;
  int64_t height_;
  int64_t width_;
  double kept_share_ = 1;
};

}  // namespace convlite::vision
