#include "lite/vision/presets.hpp"

#include "core/split.hpp"
#include "core/text.hpp"

namespace convlite::vision {
namespace {

struct Preset {
  const char* name;
  std::string_view pictures;
  std::string_view colours;
  std::string_view results = {};
};

constexpr std::string_view kCentreCrop = "fit=crop crop=0.875 centring=even sampling=antialiased";
constexpr std::string_view kUltralyticsFit = "fit=centre rounding=nearest fill=114";

constexpr std::string_view kImageNetColours = "order=rgb mean=123.675,116.28,103.53 std=58.395,57.12,57.375";
constexpr std::string_view kSignedColours = "order=rgb mean=127.5 std=127.5";
constexpr std::string_view kUnitColours = "order=rgb mean=0 std=255";

constexpr Preset kPresets[] = {
    {"imagenet", kCentreCrop, kImageNetColours},
    {"caffe", "fit=crop crop=0.875 rounding=nearest", "order=bgr mean=104,117,123 std=1"},
    {"inception", kCentreCrop, kSignedColours},
    {"yolov5", kUltralyticsFit, kUnitColours, "head=yolov5"},
    {"yolov8", kUltralyticsFit, kUnitColours, "head=yolov8"},
    {"yolo11", kUltralyticsFit, kUnitColours, "head=yolov8"},
    {"yolo-end-to-end", kUltralyticsFit, kUnitColours, "head=end-to-end"},
    {"yolox", "fit=corner fill=114", "order=bgr mean=0 std=1", "head=yolox"},
    {"ssd", "fit=stretch", "order=rgb mean=127 std=128", "head=ssd"},
    {"ultraface", "fit=stretch", "order=rgb mean=127 std=128", "head=ssd names=face threshold=0.7"},
    {"centernet", "fit=centre rounding=nearest", "order=bgr mean=104.04,113.985,119.85 std=73.695,69.87,70.89",
     "head=centernet"},
    {"detr", "fit=stretch sampling=antialiased", kImageNetColours, "head=detr"},
    {"deeplab", "fit=stretch", kSignedColours},
    {"imagenet-stretch", "fit=stretch sampling=antialiased", kImageNetColours},
};

/// The values of a Python dictionary's text, such as {0: 'person', 1: "potter's wheel"}, one a line.
std::string quoted_strings(std::string_view dictionary) {
  std::string lines;
  char quote = 0;
  for (size_t i = 0; i < dictionary.size(); ++i) {
    const char c = dictionary[i];
    if (quote == 0) {
      if (c == '\'' || c == '"') quote = c;
    } else if (c == quote) {
      quote = 0;
      lines += '\n';
    } else {
      lines += c == '\\' && i + 1 < dictionary.size() ? dictionary[++i] : c;
    }
  }
  return lines;
}

Entries ultralytics_entries(Entries metadata) {
  Entries entries;
  if (metadata["names"].starts_with('{')) entries["names"] = quoted_strings(metadata["names"]);
  if (metadata["author"] != "Ultralytics") return entries;  // YOLOv5's exporter states no more than the names.
  if (std::string size = metadata["imgsz"]; std::erase(size, '[') + std::erase(size, ']') > 0) entries["size"] = size;
  if (metadata["task"] == "detect") {
    const bool is_final = metadata["end2end"] == "True" || metadata["args"].find("'nms': True") != std::string::npos;
    entries["preset"] = is_final ? "yolo-end-to-end" : "yolov8";
  } else if (metadata["task"] == "classify") {
    entries.insert({{"preset", "imagenet"}, {"crop", "1"}, {"mean", "0"}, {"std", "255"}});
  }
  return entries;
}

}  // namespace

const char* preset_name(size_t index) noexcept { return index < std::size(kPresets) ? kPresets[index].name : nullptr; }

std::vector<std::string_view> preset_names() {
  std::vector<std::string_view> names;
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

std::optional<Entries> find_preset(std::string_view name) {
  const auto* preset = std::ranges::find_if(kPresets, [&](const Preset& each) { return each.name == name; });
  if (preset == std::end(kPresets)) return std::nullopt;
  Entries entries;
  for (const std::string_view part : {preset->pictures, preset->colours, preset->results}) {
    for (const std::string_view entry : split(part, ' ')) {
      if (const auto pair = split(entry, '='); pair.size() == 2) entries.emplace(pair[0], pair[1]);
    }
  }
  return entries;
}

Entries stated_entries(const Entries& metadata) {
  constexpr std::string_view kPrefix = "convlite.";
  Entries entries = ultralytics_entries(metadata);
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kPrefix)) entries[key.substr(kPrefix.size())] = value;
  }
  return entries;
}

}  // namespace convlite::vision
