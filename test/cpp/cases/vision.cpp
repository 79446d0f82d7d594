// Picture reading, pixel labelling, box decoding and selection.
#include "case.hpp"
#include "ops/boxes.hpp"

namespace convlite::test {
namespace {

using ops::Sampling;
using Rows = std::vector<ops::PictureRow>;

Value table(Maker& make, const Rows& rows) {
  const Tensor tensor = Tensor::empty({DType::I64, {std::ssize(rows), ops::kPictureColumns}});
  std::ranges::copy(rows, tensor.as<ops::PictureRow>());
  return make.input(tensor);
}

Value frames(Maker& make) {
  return make.input(Tensor::from_reals({DType::F32, {2, 4}}, std::vector{0.0, 0.0, 1.0, 1.0, 0.125, 0.0, 0.75, 1.0}));
}

/// Pictures of every layout over one buffer, which the first of them fills to its last byte.
Case reading(const std::string& name, const ops::ReadPictures& op) {
  const auto build = [op](Maker& make) -> Values {
    constexpr int64_t kBytes = 50 * 70 * 3;
    const int64_t h = op.height;
    const int64_t w = op.width;
    const Rows rows{
        {0, 50, 70, 210, 3, 1, 0, 0, h, w},             // RGB, shrunk
        {2, 5, 7, 210, 3, -1, 2, 0, h - 5, w},          // BGR with a pitch, enlarged and letterboxed
        {1, 40, 33, 132, 4, 1, -3, -9, h + 7, w + 18},  // RGBA, cropped
        {0, 90, 101, 101, 1, 0, 0, 3, h, w - 4},        // grey
        {0, 50, 70, 70, 1, 3500, 0, 0, h, w},           // planar
        {kBytes - 3, 50, 70, -210, -3, 1, 0, 0, h, w},  // turned half round
        {0, 70, 50, 3, 210, 1, 0, 0, h, w},             // transposed
        {kBytes - 3, 1, 1, 3, 3, 1, 0, 0, h, w},        // one pixel
        {0, h, w, 3 * w, 3, 1, 0, 0, h, w},             // unchanged
        {0, 2, 1700, 5100, 3, 1, h / 2, 0, 1, w},       // a line
    };
    return {make.graph.add(op, {table(make, rows), make.input(make.random({DType::U8, {kBytes}}, 0, 256))})};
  };
  return {name, build, 256, true};
}

Case labelling(const std::string& name, int64_t classes, Memory memory, bool holds_labels) {
  return {name, [=](Maker& make) -> Values {
            const Value scores = make.input({2, classes, 5, 7}, 0, holds_labels ? 300 : 1, memory);
            const Value pictures = table(make, {{0, 30, 20, 0, 0, 0, 0, 0, 0, 0}, {0, 2, 300, 0, 0, 0, 0, 0, 0, 0}});
            return {make.graph.add(ops::LabelPixels{600, holds_labels}, {scores, pictures, frames(make)})};
          }};
}

Case decoding(const std::string& name, const ops::DecodeBoxes& op) {
  return {name, [op](Maker& make) -> Values {
            const Value numbers = build::slice(make.graph, make.input({2, 301, 7}, -2, 2), 2, 1, 4);
            const Value priors = make.graph.add_constant(make.random({DType::F32, {301, ops::kPriorColumns}}, 0, 1));
            return {make.graph.add(op, {numbers, priors, frames(make)})};
          }};
}

enum class Scores { WithObjectness, ByBox, ByClass };

/// `shape` is [N, K, C], and each box's sides are up to `side` long.
Case selecting(const std::string& name, const ops::SelectBoxes& op, const Shape& shape, Scores kind,
               double side = 0.4) {
  return {name, [=](Maker& make) {
            Graph& graph = make.graph;
            const Tensor boxes = make.random({DType::F32, shape.with(2, 4)}, 0, 1);
            for (ops::Box& box : std::span(boxes.as<ops::Box>(), shape[0] * shape[1])) {
              box = {box.x1, box.y1, box.x1 + box.x2 * float(side), box.y1 + box.y2 * float(side)};
            }
            const double low = op.logistic_scores ? -4 : -0.3;
            const Shape order = kind == Scores::ByClass ? Shape{0, 2, 1} : Shape{0, 1, 2};
            const Value scores = build::transpose(graph, make.input(shape.permuted(order), low, 1.2), order);
            const Value objectness = kind == Scores::WithObjectness ? make.input(shape.sub(0, 2), low, 1) : Value{};
            return graph.add_many(op, {make.input(boxes), scores, objectness});
          }};
}

/// Rows of numbers, objectness and scores, from two heads of different layouts.
Values decode_and_select(Maker& make) {
  Graph& graph = make.graph;
  const Value by_column = build::transpose(graph, make.input({2, 8, 60}, -1, 1), {0, 2, 1});
  const Value rows = build::concat(graph, {by_column, make.input({2, 30, 8}, -1, 1)}, 1);
  const Value priors = graph.add_constant(make.random({DType::F32, {90, ops::kPriorColumns}}, 0, 1));
  const Value boxes = graph.add(ops::DecodeBoxes{ops::DecodeBoxes::Size::Exponential, true},
                                {build::slice(graph, rows, 2, 0, 4), priors, frames(make)});
  const Value objectness = build::reshape(graph, build::slice(graph, rows, 2, 4, 1), {2, 90});
  return graph.add_many(ops::SelectBoxes{.capacity = 200, .overlap = 1},
                        {boxes, build::slice(graph, rows, 2, 5, 3), objectness});
}

Cases make_cases() {
  using Size = ops::DecodeBoxes::Size;
  const ops::SelectBoxes yolo{.capacity = 200, .logistic_scores = true, .logistic_objectness = true};
  return {
      reading("read_corners", {3, 19, 33, Sampling::Corners, 127.5F, {0, 0, 0}, {255, 255, 255}}),
      reading("read_linear", {3, 32, 17, Sampling::Linear, 114, {104, 117, 123}, {58, 57, 56}}),
      reading("read_antialiased", {3, 13, 16, Sampling::Antialiased}),
      reading("read_bicubic", {3, 21, 9, Sampling::Bicubic}),
      reading("read_grey", {1, 28, 28, Sampling::Linear, 7, {100}, {50}}),
      labelling("label_scores", 21, Memory::RowMajor, false),
      labelling("label_channels_last", 3, Memory::ChannelsLast, false),
      labelling("label_nearest", 1, Memory::RowMajor, true),
      decoding("decode_linear", {Size::Linear}),
      decoding("decode_exponential", {Size::Exponential, true}),
      decoding("decode_square", {Size::Square}),
      decoding("decode_corners", {Size::Corner}),
      {"decode_and_select", decode_and_select},
      selecting("select_yolo", yolo, {3, 300, 5}, Scores::WithObjectness),
      selecting("select_distance_iou", {300, 0.25F, 0.1F, 0.6F}, {2, 130, 3}, Scores::WithObjectness),
      selecting("select_ungated", {.capacity = 90, .threshold = 0.05F, .objectness_gates = false}, {1, 33, 2},
                Scores::WithObjectness),
      selecting("select_best_class", {.capacity = 99, .best_class_only = true}, {2, 70, 41}, Scores::ByClass),
      selecting("select_logistic_by_class", {.capacity = 99, .threshold = 0.6F, .logistic_scores = true}, {1, 67, 3},
                Scores::ByClass),
      selecting("select_without_suppression", {.capacity = 400, .overlap = 1}, {2, 65, 4}, Scores::ByBox),
      selecting("select_past_capacity", {.capacity = 7}, {2, 200, 80}, Scores::ByBox),
      selecting("select_nothing", {.capacity = 4, .threshold = 1, .logistic_scores = true}, {2, 40, 3}, Scores::ByBox),
      selecting("select_no_boxes", {.capacity = 4}, {2, 0, 3}, Scores::ByBox),
      selecting("select_crowd", {.capacity = 2500, .overlap = 0.2F}, {1, 3000, 1}, Scores::ByBox, 0.05),
  };
}

const Family kFamily("vision", make_cases);

}  // namespace
}  // namespace convlite::test
