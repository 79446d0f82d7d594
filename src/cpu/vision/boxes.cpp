// Decodes boxes and selects them. Scores are compared before their logistic, so that only candidates pay for one.
#include "ops/boxes.hpp"

#include "cpu/kernels.hpp"
#include "cpu/machine.hpp"
#include "graph/kernel_rules.hpp"

namespace convlite::cpu {
namespace {

using ops::DecodeBoxes;
using ops::SelectBoxes;

Launch prepare_decoding(const Problem& problem, Workshop& workshop) {
  constexpr int64_t kCycles = 60;
  const Layout numbers = problem.input(DecodeBoxes::kNumbers);
  return {[numbers, op = *problem.op.as<DecodeBoxes>(), team = machine_of(workshop).team](const Call& call) {
    const int64_t count = numbers.shape[1];
    const int64_t step = numbers.strides[2];
    for (int64_t picture = 0; picture < numbers.shape[0]; ++picture) {
      const ops::Frame& frame = call.input<ops::Frame>(DecodeBoxes::kFrames)[picture];
      team.for_ranges(count, kCycles, [&](int64_t begin, int64_t end, int /*seat*/) {
        for (int64_t i = begin; i < end; ++i) {
          const float* t =
              call.input<float>(DecodeBoxes::kNumbers) + picture * numbers.strides[0] + i * numbers.strides[1];
          call.output<ops::Box>()[picture * count + i] = op.decode(
              t[0], t[step], t[2 * step], t[3 * step], call.input<ops::Prior>(DecodeBoxes::kPriors)[i], frame);
        }
      });
    }
  }};
}

struct Candidate {
  float score;
  int32_t label;
  int32_t index;
};

/// No value up to this one exceeds `least` after its logistic, if it has one. It is a little low, for rounding.
float raw_bound(bool logistic, float least) {
  const float lowered = least * 0.999F;
  if (!logistic) return lowered;
  return lowered < 1 ? std::log(lowered / (1 - lowered)) : std::numeric_limits<float>::infinity();
}

class BoxSelector {
 public:
  BoxSelector(const Problem& problem, const Machine& machine)
      : op_(*problem.op.as<SelectBoxes>()),
        scores_(problem.input(SelectBoxes::kScores)),
        objectness_(problem.input(SelectBoxes::kObjectness)),
        count_(scores_.shape[1]),
        classes_(scores_.shape[2]),
        simd_(machine.simd),
        candidates_(bytes_, count_ * classes_),
        kept_boxes_(bytes_, count_) {}

  size_t scratch_bytes() const { return bytes_; }
  static std::string detail() { return {}; }

  void operator()(const Call& call) const {
    for (int64_t picture = 0; picture < scores_.shape[0]; ++picture) {
      const ops::Box* boxes = call.input<ops::Box>(SelectBoxes::kBoxes) + picture * count_;
      std::span<Candidate> found = collect(call, picture);
      if (op_.overlap < 1) found = suppress(found, boxes, kept_boxes_.in(call));
      std::ranges::sort(found, {}, [](const Candidate& c) { return std::tuple(-c.score, c.label, c.index); });
      call.output<int32_t>(SelectBoxes::kCounts)[picture] = int32_t(found.size());
      ops::SelectedBox* selected = call.output<ops::SelectedBox>(SelectBoxes::kSelected) + picture * op_.capacity;
      std::fill_n(selected, op_.capacity, ops::SelectedBox{});
      for (const auto& [score, label, index] : found.first(std::min<size_t>(found.size(), op_.capacity))) {
        *selected++ = {boxes[index].x1, boxes[index].y1, boxes[index].x2, boxes[index].y2, score, float(label)};
      }
    }
  }

 private:
  /// Calls `visit(i)` for each of `count` elements, `step` apart, that exceeds `bound`.
  template <class Visit>
  void for_each_above(const float* line, int64_t step, int64_t count, float bound, Visit visit) const {
    for (int64_t i = 0; i < count; ++i) {
      if (step == 1) i = simd_.vision.find_above(line, i, count, bound);
      if (i < count && line[i * step] > bound) visit(i);
    }
  }

  bool is_best_class(const float* scores, int64_t label) const {
    const float own = scores[label * scores_.strides[2]];
    for (int64_t other = 0; other < classes_; ++other) {
      const float rival = scores[other * scores_.strides[2]];
      if (rival > own || (rival == own && other < label)) return false;
    }
    return true;
  }

  std::span<Candidate> collect(const Call& call, int64_t picture) const {
    const float* scores = call.input<float>(SelectBoxes::kScores) + picture * scores_.strides[0];
    const int64_t box_step = scores_.strides[1];
    const int64_t class_step = scores_.strides[2];
    Candidate* next = candidates_.in(call);
    const auto consider = [&](int64_t index, int64_t label, float objectness) {
      const float* own = scores + index * box_step;
      const float score = objectness * ops::logistic_if(op_.logistic_scores, own[label * class_step]);
      if (score > op_.threshold && (!op_.best_class_only || is_best_class(own, label))) {
        *next++ = {score, int32_t(label), int32_t(index)};
      }
    };
    const auto consider_box = [&](int64_t index, float objectness) {
      if (!op_.objectness_gates) {
        for (int64_t label = 0; label < classes_; ++label) consider(index, label, objectness);
      } else if (objectness > op_.threshold) {
        for_each_above(scores + index * box_step, class_step, classes_,
                       raw_bound(op_.logistic_scores, op_.threshold / objectness),
                       [&](int64_t label) { consider(index, label, objectness); });
      }
    };
    if (objectness_) {
      const float* line = call.input<float>(SelectBoxes::kObjectness) + picture * objectness_.strides[0];
      const int64_t step = objectness_.strides[1];
      const float bound = op_.objectness_gates ? raw_bound(op_.logistic_objectness, op_.threshold)
                                               : -std::numeric_limits<float>::infinity();
      for_each_above(line, step, count_, bound, [&](int64_t index) {
        consider_box(index, ops::logistic_if(op_.logistic_objectness, line[index * step]));
      });
    } else if (box_step == 1) {
      for (int64_t label = 0; label < classes_; ++label) {
        for_each_above(scores + label * class_step, 1, count_, raw_bound(op_.logistic_scores, op_.threshold),
                       [&](int64_t index) { consider(index, label, 1); });
      }
    } else {
      for (int64_t index = 0; index < count_; ++index) consider_box(index, 1);
    }
    return {candidates_.in(call), next};
  }

  std::span<Candidate> suppress(std::span<Candidate> found, const ops::Box* boxes, ops::Box* kept) const {
    std::ranges::sort(found, {}, [](const Candidate& c) { return std::tuple(c.label, -c.score, c.index); });
    size_t survivors = 0;
    ops::Box* kept_end = kept;
    for (const Candidate& candidate : found) {
      if (survivors > 0 && found[survivors - 1].label != candidate.label) kept_end = kept;
      const ops::Box box = boxes[candidate.index];
      if (std::any_of(kept, kept_end, [&](const ops::Box& earlier) { return op_.suppresses(earlier, box); })) continue;
      *kept_end++ = box;
      found[survivors++] = candidate;
    }
    return found.first(survivors);
  }

  SelectBoxes op_;
  Operand scores_;
  Operand objectness_;
  int64_t count_;
  int64_t classes_;
  const Routines& simd_;
  size_t bytes_ = 0;
  Scratch<Candidate> candidates_;
  Scratch<ops::Box> kept_boxes_;
};

Launch prepare_selection(const Problem& problem, Workshop& workshop) {
  return launch<BoxSelector>(problem, machine_of(workshop));
}

template <class T, int kInput>
bool accepts(const Problem& problem) {
  return is_op<T>(problem) && is_f32(problem.input(kInput));
}

}  // namespace

const Kernel kDecodeBoxesKernel{"decode boxes", accepts<DecodeBoxes, DecodeBoxes::kNumbers>,
                                dense_except<DecodeBoxes::kNumbers>, prepare_decoding};
const Kernel kSelectBoxesKernel{"select boxes", accepts<SelectBoxes, SelectBoxes::kScores>,
                                dense_except<SelectBoxes::kScores, SelectBoxes::kObjectness>, prepare_selection};

}  // namespace convlite::cpu
