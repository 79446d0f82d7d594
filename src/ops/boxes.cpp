#include "ops/boxes.hpp"

#include <limits>

namespace convlite::ops {
namespace {

struct Candidate {
  float score;
  int64_t label;
  int64_t index;
};

std::vector<Candidate> find_candidates(const SelectBoxes& op, const Tensors& in, int64_t picture) {
  const Tensor& scores = in[SelectBoxes::kScores];
  const Tensor& objectnesses = in[SelectBoxes::kObjectness];
  std::vector<Candidate> candidates;
  for (int64_t index = 0; index < scores.shape[1]; ++index) {
    const double objectness =
        objectnesses ? logistic_if(op.logistic_objectness, objectnesses.real({picture, index})) : 1;
    if (op.objectness_gates && !(objectness > op.threshold)) continue;
    const auto raw = [&](int64_t label) { return scores.real({picture, index, label}); };
    int64_t best = 0;
    for (int64_t label = 0; label < scores.shape[2]; ++label) {
      if (raw(label) > raw(best) || std::isnan(raw(best))) best = label;
    }
    for (int64_t label = 0; label < scores.shape[2]; ++label) {
      const auto score = float(objectness * logistic_if(op.logistic_scores, raw(label)));
      if (score > op.threshold && (!op.best_class_only || label == best)) candidates.push_back({score, label, index});
    }
  }
  std::ranges::sort(candidates, {}, [](const Candidate& c) { return std::tuple(-c.score, c.label, c.index); });
  return candidates;
}

double measure(const std::array<double, 4>& a, const std::array<double, 4>& b, double distance_power) {
  double shared = 1;
  double distance = 0;
  double diagonal = 0;
  for (const int low : {0, 1}) {
    const int high = low + 2;
    shared *= std::max(0.0, std::min(a[high], b[high]) - std::max(a[low], b[low]));
    distance += std::pow((a[low] + a[high]) / 2 - (b[low] + b[high]) / 2, 2);
    diagonal += std::pow(std::max(a[high], b[high]) - std::min(a[low], b[low]), 2);
  }
  if (shared == 0) return 0;
  const double iou = shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared);
  return distance_power > 0 ? iou - std::pow(distance / diagonal, distance_power) : iou;
}

}  // namespace

Types DecodeBoxes::infer(InputTypes in) {
  const Shape& shape = in[kNumbers].shape;
  require(is_float(in[kNumbers].dtype) && shape.rank() == 3 && shape[2] == 4, "the boxes are ", in[kNumbers],
          ", not floats of [N,K,4]");
  const TensorType priors{DType::F32, {shape[1], kPriorColumns}};
  require(in[kPriors] == priors, "the priors are ", in[kPriors], ", not ", priors);
  require(in[kFrames] == TensorType{DType::F32, {shape[0], 4}}, "the frames are ", in[kFrames], ", not float32[",
          shape[0], ",4]");
  return {{DType::F32, shape}};
}

void DecodeBoxes::reference(const Tensors& in, const Tensors& out) const {
  for_each_index(out[0].shape.with(2, 2), [&](const Shape& at) {
    const int64_t axis = at[2];
    const auto prior = [&](int64_t pair) { return in[kPriors].real({at[1], 2 * pair + axis}); };
    const double centre = prior(0) + prior(1) * logistic_if(logistic_centres, in[kNumbers].real(at));
    const double t = in[kNumbers].real(at.with(2, axis + 2));
    const double extent = prior(2) * (size == Size::Exponential ? std::exp(t) : size == Size::Square ? t * t : t);
    const auto store = [&](int64_t column, double value) {
      out[0].set_real(at.with(2, column),
                      (value - in[kFrames].real({at[0], axis})) / in[kFrames].real({at[0], axis + 2}));
    };
    store(axis, size == Size::Corner ? centre : centre - extent / 2);
    store(axis + 2, size == Size::Corner ? prior(0) + prior(1) * t : centre + extent / 2);
  });
}

Types SelectBoxes::infer(InputTypes in) const {
  constexpr int64_t kMostClasses = 65535;
  const TensorType& scores = in[kScores];
  require(is_float(scores.dtype) && scores.shape.rank() == 3 && scores.shape[2] > 0, "the scores are ", scores,
          ", not floats of [N,K,C]");
  require(scores.shape[2] <= kMostClasses && scores.shape.sub(1, 3).count() <= std::numeric_limits<int32_t>::max(),
          "the scores ", scores.shape, " have too many boxes or classes");
  const TensorType boxes{DType::F32, scores.shape.with(2, 4)};
  require(in[kBoxes] == boxes, "the boxes are ", in[kBoxes], ", not ", boxes);
  const TensorType objectness{scores.dtype, scores.shape.sub(0, 2)};
  if (in.find(kObjectness) != nullptr) {
    require(in[kObjectness] == objectness, "the objectness is ", in[kObjectness], ", not ", objectness);
  }
  require(threshold >= 0 && threshold <= 1, "threshold is ", threshold, ", but must lie between 0 and 1");
  require(overlap >= 0 && overlap <= 1, "overlap is ", overlap, ", but must lie between 0 and 1");
  return {{DType::F32, {scores.shape[0], capacity, kSelectedColumns}}, {DType::I32, {scores.shape[0]}}};
}

void SelectBoxes::reference(const Tensors& in, const Tensors& out) const {
  for_each_index(out[kSelected].shape, [&](const Shape& at) { out[kSelected].set_real(at, 0); });
  for (int64_t picture = 0; picture < in[kScores].shape[0]; ++picture) {
    std::vector<std::vector<std::array<double, 4>>> survivors(in[kScores].shape[2]);
    int64_t count = 0;
    for (const Candidate& candidate : find_candidates(*this, in, picture)) {
      const auto corner = [&](int64_t column) { return in[kBoxes].real({picture, candidate.index, column}); };
      const std::array box{corner(0), corner(1), corner(2), corner(3)};
      const auto removes = [&](const auto& earlier) { return measure(earlier, box, distance_power) > overlap; };
      if (overlap < 1 && std::ranges::any_of(survivors[candidate.label], removes)) continue;
      survivors[candidate.label].push_back(box);
      const std::array row{box[0], box[1], box[2], box[3], double(candidate.score), double(candidate.label)};
      for (int64_t column = 0; count < capacity && column < kSelectedColumns; ++column) {
        out[kSelected].set_real({picture, count, column}, row[column]);
      }
      ++count;
    }
    out[kCounts].set_integer(Shape{picture}, count);
  }
}

}  // namespace convlite::ops
