#include "lite/vision/heads.hpp"

#include <limits>
#include <numeric>

#include "graph/build.hpp"
#include "ops/spatial.hpp"

namespace convlite::vision {
namespace {

using Kind = ops::Binary::Kind;
using Size = ops::DecodeBoxes::Size;

/// Output number `index`, which must be floats with `rank` axes, and from `least` to `most` elements along `axis`.
Value output_of(const HeadInputs& in, size_t index, std::string_view expected, int rank, int axis, int64_t least,
                int64_t most = std::numeric_limits<int64_t>::max()) {
  const TensorType& type = in.graph.type(in.outputs[index]);
  const Shape& shape = type.shape;
  require(is_float(type.dtype) && shape.rank() == rank && shape[0] == in.batch() && shape[axis] >= least &&
              shape[axis] <= most,
          "output ", index, " is ", type, ", but this head reads floats of ", expected, ": check the preset");
  return in.outputs[index];
}

Value columns_from(Graph& graph, Value rows, int64_t first) {
  return build::slice(graph, rows, 2, first, graph.shape(rows)[2] - first);
}

/// Priors for numbers that are positions and sizes already, in units of which the input has `width` by `height`.
void add_plain_priors(const Graph& graph, Candidates& found, int64_t width, int64_t height) {
  const double x = 1 / double(width);
  const double y = 1 / double(height);
  for (int64_t i = 0; i < graph.shape(found.numbers)[1]; ++i)
    found.priors.insert(found.priors.end(), {0, 0, x, y, x, y});
}

void add_pixel_priors(const HeadInputs& in, Candidates& found) {
  add_plain_priors(in.graph, found, in.input.read.width, in.input.read.height);
}

void require_priors_fit(const HeadInputs& in, const Candidates& found) {
  const int64_t boxes = in.graph.shape(found.numbers)[1];
  const int64_t priors = std::ssize(found.priors) / ops::kPriorColumns;
  require(boxes == priors, "the model has ", boxes, " boxes, but its strides give ", priors,
          ": check the preset and the \"strides\" setting");
}

/// Scores [N, K, C] and boxes [N, K, 4], in that order unless the shapes say otherwise.
Candidates scores_and_boxes(const HeadInputs& in) {
  in.require_outputs(2);
  const Shape& second = in.graph.shape(in.outputs[1]);
  const size_t boxes = second.rank() == 3 && second[2] == 4 ? 1 : 0;
  return {.numbers = output_of(in, boxes, "[N,boxes,4]", 3, 2, 4, 4),
          .scores = output_of(in, 1 - boxes, "[N,boxes,classes+1]", 3, 2, 2)};
}

Candidates read_yolov5(const HeadInputs& in, bool has_names) {
  Candidates found{.select = {.best_class_only = true}};
  found.take_yolo_rows(in.graph, output_of(in, 0, "[N,boxes,5+classes]", 3, 2, 6));
  const Shape& shape = in.graph.shape(in.outputs[0]);
  require(has_names || shape[1] > shape[2], "output ", shape,
          " has more classes than boxes, as YOLOv8's would: check the preset");
  add_pixel_priors(in, found);
  return found;
}

Candidates read_yolov8(const HeadInputs& in, bool has_names) {
  in.require_outputs(1);
  const Value rows = build::transpose(in.graph, output_of(in, 0, "[N,4+classes,boxes]", 3, 1, 5), {0, 2, 1});
  const Shape& shape = in.graph.shape(in.outputs[0]);
  require(has_names || shape[2] > shape[1], "output ", shape,
          " has more classes than boxes, as YOLOv5's would: check the preset");
  Candidates found{.numbers = build::slice(in.graph, rows, 2, 0, 4),
                   .scores = columns_from(in.graph, rows, 4),
                   .select = {.best_class_only = true}};
  add_pixel_priors(in, found);
  return found;
}

/// Finished detections: corners in the input's pixels [N, K, 4], and their scores and classes [N, K, 1].
struct Finished {
  Value boxes;
  Value scores;
  Value labels;
};

/// Rows of corners, score and class; or, as YOLOv7 writes them, of picture, corners, class and score.
Finished finished_rows(const HeadInputs& in) {
  Graph& graph = in.graph;
  const Shape shape = graph.shape(in.outputs[0]);
  const bool is_numbered = shape.rank() == 2 && shape[1] == 7 && in.batch() == 1;
  const Value rows = is_numbered ? build::reshape(graph, in.outputs[0], {1, shape[0], 7})
                                 : output_of(in, 0, "[N,boxes,6], or [boxes,7] for one picture", 3, 2, 6, 6);
  return {build::slice(graph, rows, 2, is_numbered ? 1 : 0, 4), build::slice(graph, rows, 2, is_numbered ? 6 : 4, 1),
          build::slice(graph, rows, 2, 5, 1)};
}

/// The boxes first, then the scores and the integer classes in either order, as torchvision writes them.
Finished finished_outputs(const HeadInputs& in) {
  in.require_outputs(3);
  Graph& graph = in.graph;
  const Shape shape = graph.shape(in.outputs[0]);
  require(shape.rank() > 1 && shape.back() == 4 && shape.sub(0, shape.rank() - 2).count() == in.batch(), "output 0 is ",
          shape, ", but this head reads [N,boxes,4], or [boxes,4] for one picture");
  const auto as_rows = [&](size_t index, int64_t columns) {
    return build::reshape(graph, in.outputs[index], {in.batch(), shape[shape.rank() - 2], columns});
  };
  const size_t scores = is_float(graph.dtype(in.outputs[1])) ? 1 : 2;
  return {as_rows(0, 4), as_rows(scores, 1), as_rows(3 - scores, 1)};
}

Candidates read_end_to_end(const HeadInputs& in, const Settings& settings, int64_t named_classes) {
  Graph& graph = in.graph;
  const Finished finished = in.outputs.size() == 1 ? finished_rows(in) : finished_outputs(in);
  const int64_t classes = named_classes > 0 ? named_classes : settings.size("classes");
  const Tensor all_labels = Tensor::empty({DType::F32, {classes}});
  std::iota(all_labels.as<float>(), all_labels.as<float>() + classes, 0.0F);
  const Value is_label = build::binary(graph, Kind::Equal, build::cast(graph, finished.labels, DType::F32),
                                       graph.add_constant(all_labels));
  Candidates found{.numbers = finished.boxes,
                   .objectness = build::reshape(graph, finished.scores, graph.shape(finished.scores).sub(0, 2)),
                   .scores = build::cast(graph, is_label, graph.dtype(finished.scores)),
                   .decode = {Size::Corner},
                   .is_final = true};
  add_pixel_priors(in, found);
  return found;
}

Candidates read_yolox(const HeadInputs& in, const Settings& settings) {
  in.require_outputs(1);
  Candidates found{.decode = {Size::Exponential}, .select = {.best_class_only = true}};
  found.take_yolo_rows(in.graph, output_of(in, 0, "[N,boxes,5+classes]", 3, 2, 6));
  for (const int64_t stride : settings.sizes("strides", "8,16,32")) {
    const int64_t rows = in.input.read.height / stride;
    const int64_t columns = in.input.read.width / stride;
    found.add_grid(rows, columns, std::array{1 / double(columns), 1 / double(rows)});
  }
  require_priors_fit(in, found);
  return found;
}

/// For boxes that are still offsets from anchors, scaled by the two variances.
void add_ssd_anchors(const HeadInputs& in, const Settings& settings, Candidates& found) {
  const std::vector<double> variances = settings.numbers("variances", "0.1,0.2");
  require(variances.size() == 2, "variances must be two numbers");
  const auto height = double(in.input.read.height);
  const auto width = double(in.input.read.width);
  int level = 0;
  for (const int64_t stride : settings.sizes("strides")) {
    const std::vector<double> anchors = settings.numbers(text("anchors.", level++));
    const Shape grid{ceil_div(in.input.read.height, stride), ceil_div(in.input.read.width, stride),
                     std::ssize(anchors) / 2};
    for_each_index(grid, [&](const Shape& at) {
      const double w = anchors[2 * at[2]] / width;
      const double h = anchors[2 * at[2] + 1] / height;
      found.priors.insert(found.priors.end(), {(double(at[1]) + 0.5) * double(stride) / width,
                                               (double(at[0]) + 0.5) * double(stride) / height, w, h, w, h});
    });
  }
  require_priors_fit(in, found);
  const std::array factors{variances[0], variances[0], variances[1], variances[1]};
  const Value scale = in.graph.add_constant(Tensor::from_reals({in.graph.dtype(found.numbers), {4}}, factors));
  found.numbers = build::binary(in.graph, Kind::Mul, found.numbers, scale);
  found.decode.size = Size::Exponential;
}

Candidates read_ssd(const HeadInputs& in, const Settings& settings) {
  Candidates found = scores_and_boxes(in);
  if (settings.choice("scores", {"logits", "probabilities"}, "probabilities") == 0) {
    found.scores = in.graph.add(ops::Softmax{2}, {found.scores});
  }
  found.scores = columns_from(in.graph, found.scores, 1);
  found.has_background = true;
  if (settings.has("strides")) {
    add_ssd_anchors(in, settings, found);
  } else {
    found.decode.size = Size::Corner;
    add_plain_priors(in.graph, found, 1, 1);
  }
  return found;
}

Candidates read_centernet(const HeadInputs& in, const Settings& settings) {
  in.require_outputs(3);
  Graph& graph = in.graph;
  const Value heat = output_of(in, 0, "[N,classes,H,W]", 4, 1, 1);
  const Value sizes = output_of(in, 1, "[N,2,H,W]", 4, 1, 2, 2);
  const Value offsets = output_of(in, 2, "[N,2,H,W]", 4, 1, 2, 2);
  const Shape shape = graph.shape(heat);
  const auto as_rows = [&](Value map) {
    return build::reshape(graph, build::transpose(graph, map, {0, 2, 3, 1}),
                          {shape[0], shape[2] * shape[3], graph.shape(map)[1]});
  };
  // Only the peaks of the heat map are candidates.
  const Value highest = graph.add(ops::Pool{.window = ops::Window::square(3, 1, 1)}, {heat});
  const Value nothing = build::scalar(graph, graph.dtype(heat), -std::numeric_limits<double>::infinity());
  const Value peaks = graph.add(
      ops::Select{}, {build::binary(graph, Kind::Equal, heat, highest), heat, build::expand(graph, nothing, shape)});
  Candidates found{.numbers = as_rows(build::concat(graph, {offsets, sizes}, 1)),
                   .scores = as_rows(peaks),
                   .select = {.logistic_scores = settings.choice("scores", {"logits", "probabilities"}, "logits") == 0},
                   .is_final = true};
  found.add_grid(shape[2], shape[3], std::array{1 / double(shape[3]), 1 / double(shape[2])});
  return found;
}

Candidates read_detr(HeadInputs in) {
  if (in.outputs.size() > 2) in.outputs.resize(2);  // Transformers' models go on to give their hidden states.
  Candidates found = scores_and_boxes(in);
  // The last class stands for no object.
  const Value probabilities = in.graph.add(ops::Softmax{2}, {found.scores});
  found.scores = build::slice(in.graph, probabilities, 2, 0, in.graph.shape(probabilities)[2] - 1);
  found.select.best_class_only = true;
  found.is_final = true;
  add_plain_priors(in.graph, found, 1, 1);
  return found;
}

}  // namespace

void Candidates::add_grid(int64_t rows, int64_t columns, std::span<const double> anchors, double shift, double gain) {
  for_each_index({rows, columns, std::ssize(anchors) / 2}, [&](const Shape& at) {
    priors.insert(priors.end(),
                  {(double(at[1]) + shift) / double(columns), (double(at[0]) + shift) / double(rows),
                   gain / double(columns), gain / double(rows), anchors[2 * at[2]], anchors[2 * at[2] + 1]});
  });
}

void Candidates::take_yolo_rows(Graph& graph, Value rows) {
  numbers = build::slice(graph, rows, 2, 0, 4);
  objectness = build::reshape(graph, build::slice(graph, rows, 2, 4, 1), graph.shape(rows).sub(0, 2));
  scores = columns_from(graph, rows, 5);
}

Candidates read_head(const HeadInputs& in, const Settings& settings, int64_t named_classes) {
  enum Name { kDarknet, kYolov5, kYolov8, kEndToEnd, kYolox, kSsd, kCenternet, kDetr };
  switch (settings.choice("head", {"darknet", "yolov5", "yolov8", "end-to-end", "yolox", "ssd", "centernet", "detr"})) {
    case kDarknet:
      return read_darknet_heads(in, settings);
    case kYolov5:
      return read_yolov5(in, named_classes > 0);
    case kYolov8:
      return read_yolov8(in, named_classes > 0);
    case kEndToEnd:
      return read_end_to_end(in, settings, named_classes);
    case kYolox:
      return read_yolox(in, settings);
    case kSsd:
      return read_ssd(in, settings);
    case kCenternet:
      return read_centernet(in, settings);
    default:
      return read_detr(in);
  }
}

}  // namespace convlite::vision
