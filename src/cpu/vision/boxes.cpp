// Selects boxes. Only candidates pay for a logistic, since scores are compared before it, and for being decoded.
#include "cpu/vision/boxes.hpp"

#include "cpu/kernels.hpp"
#include "cpu/machine.hpp"
#include "graph/kernel_rules.hpp"

namespace convlite::cpu {
namespace {

using ops::SelectBoxes;

/// Some of the boxes, and where their operands are.
struct Level {
  int first_input;
  int64_t first_box;
  Layout boxes;
  Layout scores;
  Operand objectness;

  int64_t count() const { return scores.shape[1]; }
  /// The start of one picture in the input that `SelectBoxes` calls `role`.
  const float* data(const Call& call, int role, const Layout& layout, int64_t picture) const {
    return call.input<float>(first_input + role) + picture * layout.strides[0];
  }
};

int level_inputs(const Problem& problem) {
  const auto* fused = problem.op.as<DecodeAndSelect>();
  return fused != nullptr ? fused->priors() : DecodeAndSelect::kLevelInputs;
}

std::vector<Level> levels_of(const Problem& problem) {
  std::vector<Level> levels;
  int64_t boxes = 0;
  for (int first = 0; first < level_inputs(problem); first += DecodeAndSelect::kLevelInputs) {
    levels.push_back({first, boxes, problem.input(first + SelectBoxes::kBoxes),
                      problem.input(first + SelectBoxes::kScores), problem.input(first + SelectBoxes::kObjectness)});
    boxes += levels.back().count();
  }
  return levels;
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
      : op_(is_op<SelectBoxes>(problem) ? *problem.op.as<SelectBoxes>() : problem.op.as<DecodeAndSelect>()->select),
        levels_(levels_of(problem)),
        count_(levels_.back().first_box + levels_.back().count()),
        classes_(levels_[0].scores.shape[2]),
        simd_(machine.simd),
        candidates_(bytes_, count_ * classes_),
        kept_boxes_(bytes_, count_) {
    if (const auto* fused = problem.op.as<DecodeAndSelect>()) fused_ = *fused;
  }

  size_t scratch_bytes() const { return bytes_; }
  static std::string detail() { return {}; }

  void operator()(const Call& call) const {
    for (int64_t picture = 0; picture < levels_[0].scores.shape[0]; ++picture) {
      Candidate* end = candidates_.in(call);
      for (const Level& level : levels_) end = collect(call, level, picture, end);
      std::span<Candidate> found(candidates_.in(call), end);
      if (op_.overlap < 1) found = suppress(call, picture, found);
      std::ranges::sort(found, {}, [](const Candidate& c) { return std::tuple(-c.score, c.label, c.index); });
      call.output<int32_t>(SelectBoxes::kCounts)[picture] = int32_t(found.size());
      ops::SelectedBox* selected = call.output<ops::SelectedBox>(SelectBoxes::kSelected) + picture * op_.capacity;
      std::fill_n(selected, op_.capacity, ops::SelectedBox{});
      for (const auto& [score, label, index] : found.first(std::min<size_t>(found.size(), op_.capacity))) {
        const ops::Box box = box_at(call, picture, index);
        *selected++ = {box.x1, box.y1, box.x2, box.y2, score, float(label)};
      }
    }
  }

 private:
  ops::Box box_at(const Call& call, int64_t picture, int64_t index) const {
    const Level& level = *std::prev(std::ranges::upper_bound(levels_, index, {}, &Level::first_box));
    const Shape& strides = level.boxes.strides;
    const float* t =
        level.data(call, SelectBoxes::kBoxes, level.boxes, picture) + (index - level.first_box) * strides[1];
    const int64_t step = strides[2];
    if (!fused_) return {t[0], t[step], t[2 * step], t[3 * step]};
    return fused_->decode.decode(t[0], t[step], t[2 * step], t[3 * step],
                                 call.input<ops::Prior>(fused_->priors())[index],
                                 call.input<ops::Frame>(fused_->frames())[picture]);
  }

  /// Calls `visit(i)` for each of `count` elements, `step` apart, that exceeds `bound`.
  template <class Visit>
  void for_each_above(const float* line, int64_t step, int64_t count, float bound, Visit visit) const {
    for (int64_t i = 0; i < count; ++i) {
      if (step == 1) i = simd_.vision.find_above(line, i, count, bound);
      if (i < count && line[i * step] > bound) visit(i);
    }
  }

  bool is_best_class(const float* scores, int64_t step, int64_t label) const {
    const float own = scores[label * step];
    for (int64_t other = 0; other < classes_; ++other) {
      const float rival = scores[other * step];
      if (rival > own || (rival == own && other < label)) return false;
    }
    return true;
  }

  /// Writes the level's candidates from `next` on, and returns their end.
  Candidate* collect(const Call& call, const Level& level, int64_t picture, Candidate* next) const {
    const float* scores = level.data(call, SelectBoxes::kScores, level.scores, picture);
    const int64_t box_step = level.scores.strides[1];
    const int64_t class_step = level.scores.strides[2];
    const int64_t count = level.count();
    const auto consider = [&](int64_t index, int64_t label, float objectness) {
      const float* own = scores + index * box_step;
      const float score = objectness * ops::logistic_if(op_.logistic_scores, own[label * class_step]);
      if (score > op_.threshold && (!op_.best_class_only || is_best_class(own, class_step, label))) {
        *next++ = {score, int32_t(label), int32_t(level.first_box + index)};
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
    if (level.objectness) {
      const float* line = level.data(call, SelectBoxes::kObjectness, level.objectness, picture);
      const int64_t step = level.objectness.strides[1];
      const float bound = op_.objectness_gates ? raw_bound(op_.logistic_objectness, op_.threshold)
                                               : -std::numeric_limits<float>::infinity();
      for_each_above(line, step, count, bound, [&](int64_t index) {
        consider_box(index, ops::logistic_if(op_.logistic_objectness, line[index * step]));
      });
    } else if (box_step == 1) {
      for (int64_t label = 0; label < classes_; ++label) {
        for_each_above(scores + label * class_step, 1, count, raw_bound(op_.logistic_scores, op_.threshold),
                       [&](int64_t index) { consider(index, label, 1); });
      }
    } else {
      for (int64_t index = 0; index < count; ++index) consider_box(index, 1);
    }
    return next;
  }

  std::span<Candidate> suppress(const Call& call, int64_t picture, std::span<Candidate> found) const {
    std::ranges::sort(found, {}, [](const Candidate& c) { return std::tuple(c.label, -c.score, c.index); });
    size_t survivors = 0;
    ops::Box* const kept = kept_boxes_.in(call);
    ops::Box* kept_end = kept;
    for (const Candidate& candidate : found) {
      if (survivors > 0 && found[survivors - 1].label != candidate.label) kept_end = kept;
      const ops::Box box = box_at(call, picture, candidate.index);
      if (std::any_of(kept, kept_end, [&](const ops::Box& earlier) { return op_.suppresses(earlier, box); })) continue;
      *kept_end++ = box;
      found[survivors++] = candidate;
    }
    return found.first(survivors);
  }

  SelectBoxes op_;
  std::optional<DecodeAndSelect> fused_;
  std::vector<Level> levels_;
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

bool accepts(const Problem& problem) {
  return (is_op<SelectBoxes>(problem) || is_op<DecodeAndSelect>(problem)) &&
         is_f32(problem.input(SelectBoxes::kScores));
}

Format format(const Problem& problem, int index) {
  return {index != Kernel::kOutput && index < level_inputs(problem) ? Format::Any : Format::RowMajor};
}

}  // namespace

const Kernel kSelectBoxesKernel{"select boxes", accepts, format, prepare_selection};

}  // namespace convlite::cpu
