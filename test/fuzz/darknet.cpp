// Loads a Darknet cfg with seeded weights, runs it and a task over it, and runs it again as ONNX.
#include <algorithm>
#include <sstream>

#include "client.hpp"
#include "target.hpp"

namespace convlite::fuzz {
namespace {

using Words = std::vector<std::string>;

bool run(std::string_view cfg) {
  Choices choose(std::hash<std::string_view>{}(cfg));
  const Handle<cvl_model> model = load(cfg, choose);
  if (!model) return false;
  const bool has_result = !run_model(model.get(), choose).empty();
  if (choose.one_in(2)) run_task(model.get(), nullptr, choose);
  const Tensor file = choose.one_in(8) ? made(cvl_tensor_destroy, cvl_model_to_onnx, model.get()) : nullptr;
  if (file) {
    const std::string_view bytes(static_cast<char*>(cvl_tensor_data(file.get())), cvl_tensor_count(file.get()));
    run_model(load(bytes, choose).get(), choose);
  }
  return has_result;
}

Words split(std::string_view text, char separator) {
  Words words;
  std::istringstream stream{std::string(text)};
  for (std::string word; std::getline(stream, word, separator);) words.push_back(word);
  return words;
}

/// Each section's header, then its keys.
const std::vector<Words>& grammar() {
  static const std::vector<Words> sections = [] {
    std::vector<Words> result;
    for (const char* section : {
             "[net] channels height width letter_box",
             "[conv] filters size stride stride_x stride_y groups dilation pad padding batch_normalize activation",
             "[local] filters size stride pad activation",
             "[connected] output batch_normalize activation",
             "[maxpool] size stride stride_x stride_y padding",
             "[route] layers groups group_id",
             "[shortcut] from activation",
             "[scale_channels] from scale_wh activation",
             "[sam] from activation",
             "[upsample] stride scale",
             "[reorg] stride",
             "[reorg3d] stride",
             "[crop] crop_height crop_width noadjust",
             "[softmax] groups temperature",
             "[avgpool] flip",
             "[dropout] probability",
             "[yolo] classes num mask anchors scale_x_y new_coords nms_kind beta_nms",
             "[region] classes num anchors softmax coords",
             "[detection] classes num side softmax sqrt coords",
         }) {
      result.push_back(split(section, ' '));
    }
    return result;
  }();
  return sections;
}

std::string value_for(std::string_view key, Choices& choose) {
  if (key == "activation")
    return choose.among({"linear", "leaky", "logistic", "mish", "relu", "relu6", "swish", "tanh"});
  if (key == "nms_kind") return choose.among({"default", "greedynms", "diounms"});
  const bool is_real = key == "anchors" || key == "scale" || key == "scale_x_y" || key == "temperature";
  const bool names_layers = key == "layers" || key == "from";
  const bool is_size = key == "filters" || key == "output" || key == "channels" || key == "height" || key == "width";
  std::ostringstream value;
  do {
    if (is_real || choose.one_in(32)) {
      value << choose.real();
    } else if (choose.one_in(8)) {
      value << choose.integer();
    } else {
      value << (names_layers ? choose.between(-4, 2) : is_size ? choose.size() : choose.among({1, 1, 2, 3, 0, 4, 5}));
    }
  } while ((names_layers || key == "anchors" || key == "mask") && choose.one_in(2) && value << ',');
  return value.str();
}

std::string any_setting(const Words& section, Choices& choose) {
  const std::string& key = section[1 + choose.below(section.size() - 1)];
  return key + "=" + value_for(key, choose) + "\n";
}

/// The text of each section, with its header.
Words sections_of(std::string_view cfg) {
  Words sections;
  for (const std::string& line : split(cfg, '\n')) {
    if (sections.empty() || line.starts_with('[')) sections.emplace_back();
    sections.back() += line + "\n";
  }
  return sections;
}

void set_any_key(std::string& text, Choices& choose) {
  if (text.starts_with("[convolutional]")) text.replace(0, text.find(']'), "[conv");
  const auto heads_it = [&](const Words& section) { return text.starts_with(section[0]); };
  const auto section = std::ranges::find_if(grammar(), heads_it);
  if (section == grammar().end()) return;
  const std::string setting = any_setting(*section, choose);
  const size_t old = text.find("\n" + setting.substr(0, setting.find('=') + 1));
  if (old != std::string::npos) text.erase(old, text.find('\n', old + 1) - old);
  text += setting;
}

std::string mutate(std::string_view cfg, std::string_view other, Choices& choose) {
  Words sections = sections_of(cfg);
  if (sections.empty() || choose.one_in(32)) return damage(cfg, choose);
  const auto position = sections.begin() + choose.between(1, std::ssize(sections));
  if (!other.empty() && choose.one_in(4)) {
    const Words theirs = sections_of(other);
    const auto first = theirs.begin() + choose.between(1, std::ssize(theirs));
    sections.insert(position, first, first + choose.between(0, std::min<int64_t>(theirs.end() - first, 3)));
  } else if (choose.one_in(4)) {
    std::string& added =
        *sections.insert(position, grammar()[choose.one_in(3) ? 1 : choose.below(grammar().size())][0]);
    added += '\n';
    for (int64_t keys = choose.between(1, 4); keys > 0; --keys) set_any_key(added, choose);
  } else if (choose.one_in(8)) {
    // Layers that are fused with their neighbours, or take another algorithm, at a width where that pays.
    const std::string width = std::to_string(choose.between(16, 49));
    const std::string layer = "[convolutional]\nactivation=leaky\npad=1\nfilters=" + width + "\n";
    sections.insert(position, {layer, layer + "size=3\ngroups=" + (choose.one_in(2) ? width : "1") + "\n", layer});
  } else if (choose.one_in(5) && position != sections.end()) {
    sections.erase(position);
  } else {
    set_any_key(choose.among(sections), choose);
  }
  std::string result;
  for (const std::string& section : sections) result += section;
  return result;
}

}  // namespace

const Target kDarknet{"darknet", run, mutate};

}  // namespace convlite::fuzz
