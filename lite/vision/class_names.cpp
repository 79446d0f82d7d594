#include "lite/vision/class_names.hpp"

#include "core/error.hpp"
#include "core/split.hpp"

namespace convlite::vision {

ClassNames::ClassNames(const Settings& settings) {
  constexpr std::string_view kBlanks = " \t\r";
  const std::string file = settings.word("names", "");
  for (std::string_view line : lines(file)) {
    line.remove_prefix(std::min(line.find_first_not_of(kBlanks), line.size()));
    if (!line.empty()) names_.emplace_back(line.substr(0, line.find_last_not_of(kBlanks) + 1));
  }
  require(!settings.has("names") || !names_.empty(), "the list of class names is empty");
}

void ClassNames::match(int64_t classes, bool may_omit_background) {
  if (names_.empty()) return;
  if (may_omit_background && std::ssize(names_) == classes - 1) names_.insert(names_.begin(), "background");
  require(std::ssize(names_) == classes, "there are ", names_.size(), " class names, but the model has ", classes,
          " classes");
}

}  // namespace convlite::vision
