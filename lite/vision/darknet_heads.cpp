// Darknet's [yolo], [region] and [detection] heads, as the settings of each output describe them.
#include "graph/build.hpp"
#include "lite/vision/heads.hpp"

namespace convlite::vision {
namespace {

using Size = ops::DecodeBoxes::Size;

enum HeadLayer { kYolo, kRegion, kDetection };

/// What all of a network's heads must agree on.
struct Coding {
  Coding(const Settings& settings, size_t output)
      : layer(settings.choice(text("layer.", output), {"yolo", "region", "detection"})),
        new_coords(settings.flag(text("new_coords.", output))),
        softmax(settings.flag(text("softmax.", output))) {}
  bool operator==(const Coding&) const = default;

  int layer;
  bool new_coords;
  bool softmax;
};

/// Adds the priors of one [N, anchors·(5 + classes), H, W] output, and returns it as [N, boxes, 5 + classes].
Value add_level(const HeadInputs& in, const Settings& settings, size_t output, Candidates& found) {
  const Coding coding(settings, output);
  const Shape shape = in.graph.shape(in.outputs[output]);
  std::vector<double> anchors = settings.numbers(text("anchors.", output));
  const int64_t count = std::ssize(anchors) / 2;
  require(shape.rank() == 4 && count > 0 && shape[1] % count == 0 && shape[1] / count > 5, "output ", output, " is ",
          shape, ", which does not suit ", count, " anchors");
  const Shape units =
      coding.layer == kRegion ? Shape{shape[3], shape[2]} : Shape{in.input.read.width, in.input.read.height};
  for (int64_t i = 0; i < 2 * count; ++i) anchors[i] *= (coding.new_coords ? 4 : 1) / double(units[i % 2]);
  const double gain = settings.number(text("scale_x_y.", output), "1");
  found.add_grid(shape[2], shape[3], anchors, (1 - gain) / 2, gain);
  return build::reshape(in.graph, build::transpose(in.graph, in.outputs[output], {0, 2, 3, 1}),
                        {shape[0], shape[2] * shape[3] * count, shape[1] / count});
}

Candidates read_grids(const HeadInputs& in, const Settings& settings, const Coding& coding) {
  const bool logistic = !coding.new_coords;
  Candidates found{.decode = {logistic ? Size::Exponential : Size::Square, logistic},
                   .select = {.logistic_scores = logistic && coding.layer == kYolo,
                              .logistic_objectness = logistic,
                              .objectness_gates = coding.layer == kYolo || coding.softmax}};
  Values levels;
  for (size_t output = 0; output < in.outputs.size(); ++output) {
    if (Coding(settings, output) != coding) fail(ErrorCode::Unsupported, "heads of different kinds cannot be pooled");
    levels.push_back(add_level(in, settings, output, found));
  }
  found.take_yolo_rows(in.graph, build::concat(in.graph, levels, 1));
  if (coding.softmax) found.scores = in.graph.add(ops::Softmax{2}, {found.scores});
  return found;
}

/// One flat vector: each cell's classes, then each box's objectness, then each box's numbers.
Candidates read_flat(const HeadInputs& in, const Settings& settings, const Coding& coding) {
  in.require_outputs(1);
  Graph& graph = in.graph;
  const int64_t side = settings.size("side.0");
  const int64_t per_cell = settings.size("num.0");
  const int64_t batch = in.batch();
  const int64_t cells = side * side;
  const int64_t boxes = cells * per_cell;
  const int64_t length = graph.shape(in.outputs[0]).count() / batch;
  const int64_t classes = length / cells - 5 * per_cell;
  require(classes > 0 && length % cells == 0, length, " values do not suit ", cells, " cells of ", per_cell, " boxes");
  const Value flat = build::reshape(graph, in.outputs[0], {batch, length});
  const auto part = [&](int64_t start, const Shape& shape) {
    return build::reshape(graph, build::slice(graph, flat, 1, start, shape.count() / batch), shape);
  };
  Value scores = part(0, {batch, cells, 1, classes});
  if (coding.softmax) scores = graph.add(ops::Softmax{3}, {scores});
  scores = build::expand(graph, scores, {batch, cells, per_cell, classes});
  Candidates found{.numbers = part(cells * classes + boxes, {batch, boxes, 4}),
                   .objectness = part(cells * classes, {batch, boxes}),
                   .scores = build::reshape(graph, scores, {batch, boxes, classes}),
                   .decode = {settings.flag("sqrt.0") ? Size::Square : Size::Linear},
                   .select = {.objectness_gates = false}};
  found.add_grid(side, side, std::vector<double>(2 * per_cell, 1));
  return found;
}

}  // namespace

Candidates read_darknet_heads(const HeadInputs& in, const Settings& settings) {
  const Coding coding(settings, 0);
  return coding.layer == kDetection ? read_flat(in, settings, coding) : read_grids(in, settings, coding);
}

}  // namespace convlite::vision
