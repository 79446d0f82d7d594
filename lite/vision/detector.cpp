#include "lite/vision/detector.hpp"

#include <bit>

#include "lite/vision/heads.hpp"

namespace convlite::vision {

Detector::Detector(const Model& model, const Entries& entries)
    : Task(model, entries, {{DType::F32, DType::I32}, [this](const HeadInputs& in) { return lower(in); }}) {
  pipeline_.plan(capacity_);
}

Values Detector::lower(const HeadInputs& in) {
  Graph& graph = in.graph;
  const Candidates found = read_head(in, settings_, std::ssize(names()));
  first_label_ = found.has_background ? 1 : 0;
  names_.match(first_label_ + graph.shape(found.scores)[2], found.has_background);

  ops::SelectBoxes select = found.select;
  select.capacity = in.capacity;
  select.threshold = float(settings_.number("threshold", "0.25"));
  select.best_class_only = settings_.choice("labels", {"all", "best"}, select.best_class_only ? "best" : "all") == 1;
  enum Suppression { kNone, kIou, kDistanceIou };
  const int suppression = settings_.choice("suppression", {"none", "iou", "diou"}, found.is_final ? "none" : "iou");
  select.overlap = suppression == kNone ? 1 : float(settings_.number("overlap", "0.45"));
  if (suppression == kDistanceIou) select.distance_power = float(settings_.number("diou_power", "0.6"));

  const int64_t count = std::ssize(found.priors) / ops::kPriorColumns;
  const Value priors = graph.add_constant(Tensor::from_reals({DType::F32, {count, ops::kPriorColumns}}, found.priors));
  const Value boxes = graph.add(found.decode, {found.numbers, priors, in.frames});
  return graph.add_many(select, {boxes, found.scores, found.objectness});
}

std::vector<std::vector<Detection>> Detector::run(std::span<const Tensor> pictures) {
  std::vector<std::vector<Detection>> results;
  for (const std::span<const Tensor> batch : pipeline_.batches(pictures)) {
    std::vector<Tensor> selected = pipeline_.run(batch, capacity_);
    const auto counts = [&] { return std::span(selected[ops::SelectBoxes::kCounts].as<int32_t>(), batch.size()); };
    for (int32_t most = std::ranges::max(counts()); most > capacity_; most = std::ranges::max(counts())) {
      capacity_ = int64_t(std::bit_ceil(uint64_t(most)));
      selected = pipeline_.run(batch, capacity_);
    }
    for (size_t i = 0; i < batch.size(); ++i) {
      const auto height = float(batch[i].shape[0]);
      const auto width = float(batch[i].shape[1]);
      const auto* rows = selected[ops::SelectBoxes::kSelected].as<ops::SelectedBox>() + i * capacity_;
      std::vector<Detection>& detections = results.emplace_back();
      for (const ops::SelectedBox& box : std::span(rows, counts()[i])) {
        detections.push_back({box.x1 * width, box.y1 * height, box.x2 * width, box.y2 * height, box.score,
                              int32_t(box.label) + first_label_});
      }
    }
  }
  return results;
}

}  // namespace convlite::vision
