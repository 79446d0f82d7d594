// The sections that end a branch. Each makes its input an output of the network, and describes how to decode it.
#include <numeric>

#include "formats/darknet/sections.hpp"

namespace convlite::darknet {
namespace {

constexpr int64_t kMostAnchors = 4096;

void add_head(Assembly& net, const Section& section, Slot input) {
  net.add_output(input);
  net.describe("head", "darknet");
  net.describe_output("layer", section.name());
  net.describe("suppression", "iou");  // The last head decides.
}

void copy_flag(Assembly& net, Section& section, std::string_view key) {
  net.describe_output(key, section.flag(key) ? "1" : "0");
}

/// A head with one box for each grid cell and each anchor that `mask` picks, or each anchor if it is empty.
void add_grid_head(Assembly& net, Section& section, std::vector<int64_t> mask) {
  const int64_t count = section.integer("num", 1);
  require(count <= kMostAnchors, "num is ", count, ", past the limit of ", kMostAnchors);
  std::vector<double> sizes = section.reals("anchors");
  sizes.resize(2 * count, 0.5);
  if (mask.empty()) {
    mask.resize(count);
    std::iota(mask.begin(), mask.end(), 0);
  }
  std::string anchors;
  for (const int64_t index : mask) {
    require(index >= 0 && index < count, "mask names anchor ", index, ", but num is ", count);
    anchors += text(anchors.empty() ? "" : ",", sizes[2 * index], ",", sizes[2 * index + 1]);
  }
  const Slot input = net.as_image(net.previous());
  const int64_t classes = section.integer("classes", 20);
  const int64_t needed = std::ssize(mask) * (5 + classes);
  require(net.shape(input)[1] == needed, "its input has ", net.shape(input)[1], " channels, but ", mask.size(),
          " anchors of ", classes, " classes need ", needed);
  add_head(net, section, input);
  net.describe_output("anchors", anchors);
}

void require_four_coordinates(Section& section, int64_t fallback) {
  const int64_t coordinates = section.integer("coords", fallback);
  if (coordinates != 4) fail(ErrorCode::Unsupported, "coords is ", coordinates, ", but must be 4");
}

Slot read_yolo(Assembly& net, Section& section) {
  add_grid_head(net, section, section.integers("mask"));
  net.describe_output("scale_x_y", text(section.real("scale_x_y", 1)));
  copy_flag(net, section, "new_coords");
  const std::string kind = section.word("nms_kind", "default");
  const double beta = section.real("beta_nms", 0.6);
  if (kind == "greedynms" || kind == "diounms") {
    net.describe("suppression", "diou");
    net.describe("diou_power", text(kind == "diounms" ? beta : 0.6));
  }
  return kNoSlot;
}

Slot read_region(Assembly& net, Section& section) {
  require_four_coordinates(section, 4);
  add_grid_head(net, section, {});
  copy_flag(net, section, "softmax");
  return kNoSlot;
}

Slot read_detection(Assembly& net, Section& section) {
  require_four_coordinates(section, 1);
  const int64_t side = section.integer("side", 7);
  const int64_t boxes = section.integer("num", 1);
  const int64_t needed = Shape{side, side, section.integer("classes", 1) + 5 * boxes}.count();
  const int64_t given = net.shape(net.previous()).count();
  require(given == needed, "its input has ", given, " values, but its side, num and classes need ", needed);
  add_head(net, section, net.previous());
  net.describe_output("side", text(side));
  net.describe_output("num", text(boxes));
  copy_flag(net, section, "softmax");
  copy_flag(net, section, "sqrt");
  return kNoSlot;
}

}  // namespace

std::span<const SectionReader> head_readers() {
  static constexpr SectionReader kReaders[] = {
      {"detection", read_detection}, {"region", read_region}, {"yolo", read_yolo}};
  return kReaders;
}

}  // namespace convlite::darknet
