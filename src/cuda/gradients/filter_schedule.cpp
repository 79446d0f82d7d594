#include "cuda/gradients/filter_schedule.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cuda/conv/hopper_schedule.hpp"

namespace convlite::cuda {
namespace {

constexpr int kLongestBoxSide = 256;
constexpr int kSwizzleBytes = 8 * kRowBytes;
constexpr int kFewestStages = 3;
constexpr int kMostStages = 12;

// Cycles, and bytes a cycle, on an H100.
constexpr double kPanelStep = 32;
constexpr double kShortestStep = 40;  // Where reading the operands takes longer than multiplying them.
constexpr double kStepLatency = 10;   // Which another warpgroup hides.
constexpr double kBox = 120;
constexpr double kMultiprocessorRate = 62;
constexpr double kCacheRate = 7000;
constexpr double kRaggedRow = 5;  // More, for a row of a box that is not wholly inside its tensor.
constexpr double kStart = 2000;
constexpr double kJoin = 3000;
constexpr double kPartialSumRate = 900;
constexpr double kFloatPasses = 6;

GradientShape::Axis axis_of(ops::WindowAxis window, int64_t input, int64_t output) {
  if (window.size > 1 || window.pad_begin != 0) return {window, int(input), int(output)};
  return {{}, int(input), int(output), int(std::min(window.stride, input))};
}

Shape as_one_row(const Shape& shape) { return {1, shape[1], 1, shape.count() / shape[1]}; }

/// The sizes that cut `length` most evenly into some number of pieces, up to `most`.
std::vector<int> even_pieces(int length, int most) {
  std::vector<int> sizes;
  for (int size = 1; size <= std::min(length, most); ++size) {
    if (size == ceil_div(length, ceil_div(length, size))) sizes.push_back(size);
  }
  return sizes;
}

/// The barriers, and room after the last stage: compute-sanitizer takes a step's panels to lie end to end, though those
/// of taps overlap.
int fixed_bytes(const FilterSchedule& s) { return kBarrierBytes + s.panels * kStepPositions * kRowBytes; }

/// Fills in what follows from the strips and the box.
bool lay_out(FilterSchedule& s, const GradientShape& shape, const Card& card) {
  const int tap_panels = shape.panels_are_taps() ? s.panels : 1;
  s.picture_boxes = s.strips.channels * s.panels / tap_panels;
  s.tiles = {ceil_div(shape.filters, s.strips.filters * kPanelChannels), ceil_div(int(shape.x.window.size), tap_panels),
             ceil_div(int(shape.y.window.size), s.strips.tap_rows),
             ceil_div(shape.channels, s.picture_boxes * kPanelChannels)};
  s.boxes_across = ceil_div(s.row_steps, s.box_steps);
  s.boxes_down = ceil_div(shape.y.output, s.box_rows);
  s.boxes = s.boxes_across * s.boxes_down * ceil_div(shape.images, s.box_images);
  s.picture_columns = shape.x.reach(s.box_steps * s.step_columns(), tap_panels);
  s.picture_rows = shape.y.reach(s.box_rows, s.strips.tap_rows);
  if (std::max(s.picture_columns, s.picture_rows) > kLongestBoxSide) return false;
  s.stages = std::min((card.shared_bytes_per_block - fixed_bytes(s)) / s.stage_bytes(), kMostStages);
  return s.stages >= kFewestStages;
}

/// In an average stage.
double ragged_rows(const FilterSchedule& s, const GradientShape& shape) {
  const double inside = double(shape.images) * shape.y.output * shape.x.output /
                        (double(s.boxes) * s.box_rows * s.box_steps * kStepPositions);
  const auto rows = [&](int box_bytes, int boxes, int tiles, int channels) {
    const int whole_panels = channels / kPanelChannels;
    return double(box_bytes) / kRowBytes * (boxes - inside * whole_panels / tiles);
  };
  return rows(s.gradient_box_bytes(), s.strips.filters, s.tiles.filters, shape.filters) +
         rows(s.picture_box_bytes(), s.picture_boxes, s.tiles.channels, shape.channels);
}

double estimate_cycles(const FilterSchedule& s, const GradientShape& shape, const Card& card) {
  const int64_t blocks = s.tiles.product() * shape.groups * s.parts;
  const double positions = double(shape.y.output) * s.row_steps / (s.boxes_down * s.boxes_across);
  const double step = std::max(s.panels * kPanelStep, kShortestStep);
  const double multiply = positions * std::max(s.warpgroups() * step, step + kStepLatency) + kBox;
  const double rate =
      std::min(kMultiprocessorRate, kCacheRate / double(std::min<int64_t>(blocks, card.multiprocessors)));
  const double load = s.stage_bytes() / rate + ragged_rows(s, shape) * kRaggedRow + kBox;
  const double box = std::pow(std::pow(multiply, 6) + std::pow(load, 6), 1.0 / 6);
  const double block = kStart + load + ceil_div(s.boxes, s.parts) * box * (shape.is_float ? kFloatPasses : 1);
  const double sum_bytes = double(blocks) * s.warpgroups() * s.panels * kPanelChannels * kPanelChannels * sizeof(float);
  return double(ceil_div(blocks, card.multiprocessors)) * block +
         (s.parts > 1 ? kJoin + sum_bytes / kPartialSumRate : 0);
}

/// The best box for these strips and images, with one part, and with parts enough for some of the card or all of it.
void add_best_boxes(std::vector<FilterSchedule>& schedules, FilterSchedule s, const GradientShape& shape,
                    const Card& card) {
  constexpr int kMostBoxSteps = 16;
  s.row_steps = ceil_div(shape.x.output, s.step_columns());
  std::vector<FilterSchedule> boxes;
  for (const int steps : even_pieces(s.row_steps, kMostBoxSteps)) {
    for (const int rows : even_pieces(shape.y.output, kMostBoxSteps / steps)) {
      s.box_steps = steps;
      s.box_rows = rows;
      if (lay_out(s, shape, card)) boxes.push_back(s);
    }
  }
  if (boxes.empty()) return;
  int previous = 0;
  for (const int blocks : {1, card.multiprocessors / 2, card.multiprocessors, 2 * card.multiprocessors}) {
    const auto parts = int(std::max<int64_t>(blocks / (s.tiles.product() * shape.groups), 1));
    if (std::exchange(previous, parts) == parts) continue;
    for (FilterSchedule& each : boxes) {
      each.parts = ceil_div(each.boxes, ceil_div(each.boxes, parts));
      each.cycles = estimate_cycles(each, shape, card);
    }
    schedules.push_back(std::ranges::min(boxes, {}, &FilterSchedule::cycles));
  }
}

}  // namespace

std::optional<GradientShape> GradientShape::of(const Problem& problem) {
  constexpr int64_t kMostElements = int64_t{1} << 36;
  constexpr int64_t kMostIndices = int64_t{1} << 30;
  constexpr int64_t kLongestStride = 16;
  constexpr int kFewestInGroup = 16;
  const auto* op = problem.op.as<ops::FilterGradient>();
  if (op == nullptr) return std::nullopt;
  const Operand& x = problem.input(op->kPictures);
  const Operand& dy = problem.input(op->kGradient);
  for (const Shape& each : {x.shape, dy.shape, problem.output().shape}) {
    if (each.count() == 0 || each.count() > kMostElements || std::max(each[1], each.count() / each[1]) > kMostIndices)
      return std::nullopt;
  }
  const Shape pictures = op->window.is_pointwise() ? as_one_row(x.shape) : x.shape;
  const Shape gradient = op->window.is_pointwise() ? as_one_row(dy.shape) : dy.shape;
  const GradientShape shape{.y = axis_of(op->window.y, pictures[2], gradient[2]),
                            .x = axis_of(op->window.x, pictures[3], gradient[3]),
                            .images = int(pictures[0]),
                            .groups = int(op->groups),
                            .channels = int(x.shape[1] / op->groups),
                            .filters = int(dy.shape[1] / op->groups),
                            .is_float = x.dtype == DType::F32};
  const auto fills_vectors = [](int count) { return count >= kFewestInGroup && count % 8 == 0; };
  const bool groups_fit = shape.groups == 1 || (fills_vectors(shape.channels) && fills_vectors(shape.filters));
  const bool suits = x.dtype != DType::F64 && groups_fit && problem.output().shape.count() <= kMostIndices &&
                     std::max(shape.y.window.stride, shape.x.window.stride) <= kLongestStride;
  return suits ? std::optional(shape) : std::nullopt;
}

int FilterSchedule::gradient_box_bytes() const { return box_rows * box_steps * kStepPositions * kRowBytes; }
int FilterSchedule::picture_box_bytes() const { return picture_rows * picture_columns * box_images * kRowBytes; }
int FilterSchedule::shared_bytes() const { return fixed_bytes(*this) + stages * stage_bytes(); }
int FilterSchedule::picture_box_pitch() const { return round_up(picture_box_bytes(), kSwizzleBytes); }

std::string to_string(const FilterSchedule& s) {
  return text(s.panels, " panels, strips ", s.strips.filters, "x", s.strips.tap_rows, "x", s.strips.channels, ", box ",
              s.box_images, "x", s.box_rows, "x", s.box_steps * s.step_columns(), ", ", s.parts, " parts, ", s.stages,
              " stages");
}

std::vector<FilterSchedule> filter_schedules(const GradientShape& shape, const Card& card) {
  const int chunks = ceil_div(shape.channels, kPanelChannels);
  const int most_filters = ceil_div(shape.filters, kPanelChannels);
  std::vector<FilterSchedule> schedules;
  for (const int panels : even_pieces(shape.panels_are_taps() ? int(shape.x.window.size) : chunks, kMostPanels)) {
    const int most = most_warpgroups(panels);
    const int most_channels = shape.panels_are_taps() ? chunks : ceil_div(chunks, panels);
    for (const int filters : even_pieces(most_filters, most)) {
      for (const int rows : even_pieces(int(shape.y.window.size), most / filters)) {
        for (const int channels : even_pieces(most_channels, most / filters / rows)) {
          // A step's rows come in two runs of eight, so a stride must not fall inside one.
          const int fewest_images = shape.x.window.stride > 1 ? kStepPositions / 2 : 1;
          for (int images = fewest_images; images <= kStepPositions; images *= 2) {
            if (images > fewest_images && images >= 2 * shape.images) break;
            add_best_boxes(schedules, {panels, {filters, 1, rows, channels}, images}, shape, card);
          }
        }
      }
    }
  }
  std::ranges::stable_sort(schedules, {}, &FilterSchedule::cycles);
  return schedules;
}

}  // namespace convlite::cuda
