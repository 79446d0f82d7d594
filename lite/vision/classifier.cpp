#include "lite/vision/classifier.hpp"

#include <cmath>

#include "graph/build.hpp"

namespace convlite::vision {
namespace {

/// `value` is the result of a softmax or a sigmoid, perhaps rearranged or converted.
bool holds_probabilities(const Graph& graph, Value value) {
  const Node* node = graph.producer(value);
  if (node == nullptr) return false;
  if (node->op.is_view() || node->op.as<ops::Copy>() != nullptr) return holds_probabilities(graph, node->inputs[0]);
  if (const auto* unary = node->op.as<ops::Unary>()) return unary->function.kind == ops::Function::Kind::Sigmoid;
  const auto* softmax = node->op.as<ops::Softmax>();
  return softmax != nullptr && !softmax->logarithm;
}

std::vector<Prediction> likeliest(std::span<const float> scores, int64_t count) {
  std::vector<Prediction> all;
  for (const float score : scores) {
    require(!std::isnan(score), "the model's scores are not numbers: check the preprocessing and the precision");
    all.push_back({int32_t(all.size()), score});
  }
  std::vector<Prediction> best(std::min<size_t>(count, all.size()));
  const auto rank = [](const Prediction& each) { return std::pair(-each.score, each.label); };
  std::ranges::partial_sort_copy(all, best, {}, rank, rank);
  return best;
}

}  // namespace

Classifier::Classifier(const Model& model, const Entries& entries)
    : Task(model, entries, {{DType::F32}, [this](const HeadInputs& in) { return lower(in); }}),
      top_(settings_.size("top", "5")) {
  pipeline_.plan(0);
}

Values Classifier::lower(const HeadInputs& in) {
  in.require_outputs(1);
  Graph& graph = in.graph;
  const Shape shape = graph.shape(in.outputs[0]);
  const int64_t classes = shape.count() / in.batch();
  require(shape.rank() > 0 && std::ranges::count(shape, classes) > 0 && !settings_.has("head"), "the output is ", shape,
          ", which is not one score for each class: this model is not a classifier");
  names_.match(classes);
  const char* evident = holds_probabilities(graph, in.outputs[0]) ? "probabilities" : "logits";
  const bool are_logits = settings_.choice("scores", {"logits", "probabilities"}, evident) == 0;
  const Value scores = build::cast(graph, build::reshape(graph, in.outputs[0], {in.batch(), classes}), DType::F32);
  return {are_logits ? graph.add(ops::Softmax{1}, {scores}) : scores};
}

std::vector<std::vector<Prediction>> Classifier::run(std::span<const Tensor> pictures) {
  std::vector<std::vector<Prediction>> results;
  for (const std::span<const Tensor> batch : pipeline_.batches(pictures)) {
    const Tensor scores = pipeline_.run(batch, 0)[0];
    const size_t classes = scores.shape[1];
    for (size_t i = 0; i < batch.size(); ++i) {
      results.push_back(likeliest({scores.as<float>() + i * classes, classes}, top_));
    }
  }
  return results;
}

}  // namespace convlite::vision
