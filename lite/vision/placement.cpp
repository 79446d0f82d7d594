#include "lite/vision/placement.hpp"

#include <cmath>

namespace convlite::vision {

Placement::Placement(const Settings& settings, int64_t height, int64_t width)
    : fit_(Fit(settings.choice("fit", {"stretch", "letterbox", "centre", "corner", "crop"}))),
      rounds_to_nearest_(settings.choice("rounding", {"down", "nearest"}, "down") == 1),
      centres_to_even_(settings.choice("centring", {"down", "even"}, "down") == 1),
      height_(height),
      width_(width) {
  if (!crops()) return;
  kept_share_ = settings.number("crop", "1");
  require(kept_share_ >= 0.1 && kept_share_ <= 1, "crop is ", kept_share_, ", but must lie between 0.1 and 1");
}

ops::Frame Placement::place(ops::PictureRow& row) const {
  // The margin keeps 224/0.875 and its like from falling just short of a whole number.
  row.placed_height = int64_t(double(height_) / kept_share_ + 1e-3);
  row.placed_width = int64_t(double(width_) / kept_share_ + 1e-3);
  if (fit_ != Fit::Stretch) {
    const auto scaled = [&](int64_t side, int64_t to, int64_t from) {
      return std::max<int64_t>(1, (side * to + (rounds_to_nearest_ ? from / 2 : 0)) / from);
    };
    const bool is_wider = row.width * row.placed_height > row.height * row.placed_width;
    if (is_wider != crops()) {
      row.placed_height = scaled(row.height, row.placed_width, row.width);
    } else {
      row.placed_width = scaled(row.width, row.placed_height, row.height);
    }
  }
  const double centring = fit_ == Fit::Corner ? 0 : 0.5;
  const double top = double(height_ - row.placed_height) * centring;
  const double left = double(width_ - row.placed_width) * centring;
  const auto whole = [&](double exact) { return centres_to_even_ ? std::nearbyint(exact) : std::trunc(exact); };
  row.top = int64_t(whole(top));
  row.left = int64_t(whole(left));
  // Darknet maps its boxes back as if it had placed the picture at the exact half.
  const auto start = [&](double exact) { return fit_ == Fit::Letterbox ? exact : whole(exact); };
  return {float(start(left) / double(width_)), float(start(top) / double(height_)),
          float(double(row.placed_width) / double(width_)), float(double(row.placed_height) / double(height_))};
}

}  // namespace convlite::vision
