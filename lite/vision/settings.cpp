#include "lite/vision/settings.hpp"

#include <charconv>
#include <cmath>

#include "core/error.hpp"
#include "core/split.hpp"
#include "lite/vision/presets.hpp"

namespace convlite::vision {
namespace {

constexpr std::string_view kKeys[] = {
    "preset",  "names",     "pictures", "size",        "fit",        "crop",    "rounding", "centring", "sampling",
    "fill",    "order",     "mean",     "std",         "outputs",    "scores",  "top",      "head",     "labels",
    "classes", "threshold", "overlap",  "suppression", "diou_power", "strides", "variances"};
/// These end in the number of the output or level that they describe, as "anchors.0" does.
constexpr std::string_view kNumberedKeys[] = {"layer",   "anchors", "scale_x_y", "new_coords",
                                              "softmax", "sqrt",    "side",      "num"};

template <class Words>
std::string joined(const Words& words) {
  std::string result;
  for (const std::string_view word : words) result += text(result.empty() ? "" : ", ", word);
  return result;
}

void check_key(std::string_view key) {
  const size_t dot = key.find('.');
  const std::span<const std::string_view> known =
      dot == std::string_view::npos ? std::span<const std::string_view>(kKeys) : kNumberedKeys;
  if (std::ranges::count(known, key.substr(0, dot)) == 0) {
    fail(ErrorCode::InvalidArgument, "unknown setting \"", key, "\": the settings are ", joined(kKeys));
  }
}

}  // namespace

Settings::Settings(const Entries& metadata, const Entries& given) {
  for (const auto& [key, value] : given) check_key(key);
  // Inserting keeps what is there, so each layer only fills the gaps of those before it.
  for (Entries layer : {given, stated_entries(metadata)}) {
    if (layer.contains("preset")) {
      const std::optional<Entries> preset = find_preset(layer["preset"]);
      require(preset.has_value(), "unknown preset \"", layer["preset"], "\": the presets are ", joined(preset_names()));
      layer.insert(preset->begin(), preset->end());
    }
    values_.merge(layer);
  }
}

std::string Settings::word(const std::string& key, const char* fallback) const {
  if (has(key)) return values_.at(key);
  if (fallback != nullptr) return fallback;
  if (has("preset")) {
    fail(ErrorCode::InvalidArgument, "neither the model nor the preset ", values_.at("preset"), " states \"", key,
         "\": give that setting, or another preset of ", joined(preset_names()));
  }
  fail(ErrorCode::InvalidArgument, "the model does not state how it is to be used (\"", key,
       "\" is not set): name a preset, one of ", joined(preset_names()), ", or give the settings");
}

int Settings::choice(const std::string& key, std::initializer_list<std::string_view> choices,
                     const char* fallback) const {
  const std::string value = word(key, fallback);
  const auto* found = std::ranges::find(choices, value);
  require(found != choices.end(), key, " is \"", value, "\", but must be one of ", joined(choices));
  return int(found - choices.begin());
}

std::vector<double> Settings::numbers(const std::string& key, const char* fallback) const {
  std::string list = word(key, fallback);
  std::erase(list, ' ');
  std::vector<double> result;
  for (const std::string_view item : split(list, ',')) {
    double& value = result.emplace_back();
    const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), value);
    require(error == std::errc() && end == item.data() + item.size() && std::isfinite(value), key, " holds \"", item,
            "\", which is not a finite number");
  }
  return result;
}

double Settings::number(const std::string& key, const char* fallback) const {
  const std::vector<double> values = numbers(key, fallback);
  require(values.size() == 1, key, " must be one number");
  return values[0];
}

std::vector<int64_t> Settings::sizes(const std::string& key, const char* fallback) const {
  std::vector<int64_t> result;
  for (const double value : numbers(key, fallback)) {
    require(value >= 1 && value <= UINT16_MAX && value == std::floor(value), key, " holds ", value,
            ", which is not a whole number from 1 to ", UINT16_MAX);
    result.push_back(int64_t(value));
  }
  return result;
}

int64_t Settings::size(const std::string& key, const char* fallback) const {
  number(key, fallback);
  return sizes(key, fallback)[0];
}

}  // namespace convlite::vision
