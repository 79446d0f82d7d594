#include "formats/darknet/config.hpp"

#include <charconv>
#include <cmath>

#include "core/error.hpp"
#include "core/split.hpp"

namespace convlite::darknet {
namespace {

constexpr std::string_view kTrainingKeys =
    " absolute angle assisted_excitation bias_match burnin_update class_scale cls_normalizer coord_scale"
    " counters_per_class delta_normalizer dont_update exposure flip focal_loss grad_centr ignore_thresh iou_loss"
    " iou_normalizer iou_thresh iou_thresh_kind jitter label_smooth_eps learning_rate max max_delta noobject_scale"
    " obj_normalizer object_scale objectness_smooth onlyforward random rescore resize saturation shift stopbackward"
    " thresh train_only_bn truth_thresh uc_normalizer ";

/// Switches for features that are not implemented. They do no harm while they are off.
constexpr std::string_view kSwitches =
    " antialiasing binary cbn classfix coordconv dontload dontloadscales flipped maxpool_depth reverse spatial"
    " weights_normalization weights_type xnor ";

bool is_among(std::string_view key, std::string_view words) {
  return words.find(text(' ', key, ' ')) != std::string_view::npos;
}

std::string resolve_alias(std::string_view name) {
  if (name == "network") return "net";
  if (name == "conv") return "convolutional";
  if (name == "max") return "maxpool";
  if (name == "conn") return "connected";
  if (name == "avg") return "avgpool";
  if (name == "soft") return "softmax";
  return std::string(name);
}

/// Darknet reads a number's prefix, and ignores what follows.
template <class T>
T leading_number(std::string_view key, std::string_view value) {
  T number{};
  const char* begin = value.data() + (value.starts_with('+') ? 1 : 0);
  if (std::from_chars(begin, value.data() + value.size(), number).ec != std::errc() || !std::isfinite(double(number))) {
    fail(ErrorCode::InvalidModel, key, " is \"", value, "\", which is not a number in range");
  }
  return number;
}

template <class Read, class Kept>
std::vector<Kept> leading_numbers(std::string_view key, const std::string* list) {
  std::vector<Kept> numbers;
  if (list == nullptr) return numbers;
  for (const std::string_view item : split(*list, ',')) {
    if (!item.empty()) numbers.push_back(leading_number<Read>(key, item));
  }
  return numbers;
}

}  // namespace

void Section::add(std::string key, std::string value) { entries_.try_emplace(std::move(key), Entry{std::move(value)}); }

const std::string* Section::find(std::string_view key) {
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) return nullptr;
  entry->second.read = true;
  return &entry->second.value;
}

std::string Section::word(std::string_view key, std::string_view fallback) {
  const std::string* value = find(key);
  return value != nullptr ? *value : std::string(fallback);
}

int64_t Section::integer(std::string_view key, std::optional<int64_t> fallback, int64_t least) {
  const std::string* value = find(key);
  if (value == nullptr) {
    if (!fallback) fail(ErrorCode::InvalidModel, key, " is missing");
    return *fallback;
  }
  const int64_t number = leading_number<int32_t>(key, *value);
  if (number < least) fail(ErrorCode::InvalidModel, key, " is ", number, ", but must be at least ", least);
  return number;
}

double Section::real(std::string_view key, double fallback) {
  const std::string* value = find(key);
  return value != nullptr ? leading_number<double>(key, *value) : fallback;
}

std::vector<int64_t> Section::integers(std::string_view key) {
  return leading_numbers<int32_t, int64_t>(key, find(key));
}

std::vector<double> Section::reals(std::string_view key) { return leading_numbers<double, double>(key, find(key)); }

void Section::refuse_unread() const {
  std::string unread;
  for (const auto& [key, entry] : entries_) {
    const bool is_off = is_among(key, kSwitches) && (entry.value == "0" || entry.value == "none");
    if (entry.read || is_off || is_among(key, kTrainingKeys)) continue;
    unread += text(unread.empty() ? "" : ", ", key, "=", entry.value);
  }
  if (!unread.empty()) fail(ErrorCode::Unsupported, "unsupported keys: ", unread);
}

std::vector<Section> parse_config(std::string_view cfg) {
  constexpr size_t kLargestCfg = size_t{1} << 20;
  if (cfg.size() > kLargestCfg)
    fail(ErrorCode::InvalidModel, "the cfg has ", cfg.size(), " bytes, and the limit is ", kLargestCfg);
  if (cfg.find('\0') != std::string_view::npos) fail(ErrorCode::InvalidModel, "a cfg must be saved as UTF-8 text");
  std::vector<Section> sections;
  int number = 0;
  for (const std::string_view raw : lines(cfg)) {
    ++number;
    std::string line(raw.substr(0, raw.find('#')));
    std::erase_if(line, [](char c) { return c == ' ' || c == '\t' || c == '\r'; });
    if (line.empty() || line.front() == ';') continue;
    const size_t equals = line.find('=');
    if (line.front() == '[' && line.back() == ']') {
      sections.emplace_back(resolve_alias(std::string_view(line).substr(1, line.size() - 2)), number);
    } else if (equals != std::string::npos && !sections.empty()) {
      sections.back().add(line.substr(0, equals), line.substr(equals + 1));
    } else {
      fail(ErrorCode::InvalidModel, "line ", number, " of the cfg is neither a [section] nor a key=value inside one");
    }
  }
  if (sections.empty() || sections[0].name() != "net") fail(ErrorCode::InvalidModel, "a cfg must start with [net]");
  return sections;
}

}  // namespace convlite::darknet
