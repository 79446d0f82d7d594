// The names of a model's classes.
#pragma once

#include "lite/vision/settings.hpp"

namespace convlite::vision {

class ClassNames {
 public:
  /// Reads the "names" setting, which has one name a line.
  explicit ClassNames(const Settings& settings);

  /// Refuses names that are not one for each of the model's classes. Where class 0 may be a background, its name may be
  /// left out.
  void match(int64_t classes, bool may_omit_background = false);
  /// Empty if none were stated.
  const std::vector<std::string>& all() const { return names_; }

 private:
  std::vector<std::string> names_;
};

}  // namespace convlite::vision
