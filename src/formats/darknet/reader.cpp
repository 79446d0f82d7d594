#include "formats/darknet/reader.hpp"

#include <set>

#include "formats/darknet/sections.hpp"

namespace convlite::darknet {
namespace {

const SectionReader* find_reader(const Section& section) {
  for (const std::span<const SectionReader> readers : {layer_readers(), head_readers()}) {
    const auto found = std::ranges::find(readers, section.name(), &SectionReader::name);
    if (found != readers.end()) return &*found;
  }
  return nullptr;
}

void refuse_unknown(std::span<const Section> sections) {
  std::set<std::string> unknown;
  for (const Section& section : sections) {
    if (find_reader(section) == nullptr) unknown.insert(section.name());
  }
  std::string names;
  for (const std::string& name : unknown) names += text(names.empty() ? "[" : ", [", name, "]");
  if (!names.empty()) fail(ErrorCode::Unsupported, "unsupported sections: ", names);
}

Shape read_input_shape(Section& net) {
  try {
    return {1, net.integer("channels", {}), net.integer("height", {}), net.integer("width", {})};
  } catch (const Error& error) {
    throw error.within("[net]");
  }
}

}  // namespace

Network read(const Bytes& cfg, const Bytes& weights) {
  std::vector<Section> sections = parse_config(cfg.view);
  const std::span<Section> layers = std::span(sections).subspan(1);
  refuse_unknown(layers);

  Assembly net(read_input_shape(sections[0]), weights);
  net.describe("fit", sections[0].flag("letter_box") ? "letterbox" : "stretch");
  net.describe("sampling", "corners");
  net.describe("fill", "127.5");
  net.describe("order", "rgb");
  net.describe("mean", "0");
  net.describe("std", "255");
  for (Section& section : layers) net.add_section(section, find_reader(section)->read);
  return std::move(net).finish();
}

}  // namespace convlite::darknet
