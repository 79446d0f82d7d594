#include "lite/vision/segmenter.hpp"

#include <cmath>
#include <cstring>

#include "graph/build.hpp"

namespace convlite::vision {
namespace {

/// One plan serves every picture up to 1080p, the next up to 4K, and so on.
constexpr int64_t kLeastCapacity = 1 << 21;

int64_t capacity_for(std::span<const Tensor> pictures) {
  int64_t capacity = kLeastCapacity;
  for (const Tensor& picture : pictures) {
    while (capacity < picture.shape[0] * picture.shape[1]) capacity *= 4;
  }
  return capacity;
}

}  // namespace

Segmenter::Segmenter(const Model& model, const Entries& entries)
    : Task(model, entries, {{DType::U8}, [this](const HeadInputs& in) { return lower(in); }}) {
  require(!pipeline_.placement().crops(), "a segmenter must see the whole picture, so fit cannot be \"crop\"");
  pipeline_.plan(kLeastCapacity);
}

Values Segmenter::lower(const HeadInputs& in) {
  in.require_outputs(1);
  Graph& graph = in.graph;
  Value map = in.outputs[0];
  const Shape shape = graph.shape(map);
  require((shape.rank() == 3 || shape.rank() == 4) && shape[0] == in.batch() && !settings_.has("head"),
          "the output is ", shape, ", which is not a map of scores or labels: this model is not a segmenter");
  if (shape.rank() == 3) {
    map = build::reshape(graph, map, {shape[0], 1, shape[1], shape[2]});
  } else if (in.input.channels_last) {
    map = build::transpose(graph, map, {0, 3, 1, 2});
  }
  const bool holds_labels = !is_float(graph.dtype(map));
  if (holds_labels) {
    map = build::cast(graph, map, DType::F32);
  } else {
    if (graph.shape(map)[1] == 1) {
      // One channel scores the foreground, and a constant beside it stands for the background.
      const bool are_logits = settings_.choice("scores", {"logits", "probabilities"}) == 0;
      const double threshold = settings_.number("threshold", "0.5");
      require(threshold > 0 && threshold < 1, "threshold is ", threshold, ", but must lie between 0 and 1");
      map = build::pad(graph, map, 1, 1, 0, are_logits ? std::log(threshold / (1 - threshold)) : threshold);
    }
    names_.match(graph.shape(map)[1], true);
  }
  return {graph.add(ops::LabelPixels{in.capacity, holds_labels}, {map, in.pictures, in.frames})};
}

std::vector<Tensor> Segmenter::run(std::span<const Tensor> pictures) {
  std::vector<Tensor> masks;
  for (const std::span<const Tensor> batch : pipeline_.batches(pictures)) {
    const Tensor labels = pipeline_.run(batch, capacity_for(batch))[0];
    for (size_t i = 0; i < batch.size(); ++i) {
      const Tensor& mask = masks.emplace_back(Tensor::empty({DType::U8, batch[i].shape.sub(0, 2)}));
      std::memcpy(mask.data, labels.as<uint8_t>() + i * labels.shape[1], mask.shape.count());
    }
  }
  return masks;
}

}  // namespace convlite::vision
