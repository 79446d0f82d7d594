// Selects boxes. Only candidates pay for a logistic, since scores are compared before it, and for being decoded.
#include "cpu/vision/boxes.hpp"

#include "cpu/kernels.hpp"
#include "cpu/machine.hpp"
#include "graph/kernel_rules.hpp"
#include "graph/rewrite.hpp"
#include "ops/boxes.hpp"

namespace convlite::cpu {
namespace {

using ops::DecodeBoxes;
using ops::SelectBoxes;

/// `SelectBoxes` of the result of `DecodeBoxes`, whose numbers take the boxes' place among the inputs.
struct DecodeAndSelect {
  static constexpr std::string_view kName = "DecodeAndSelect";
  enum Input : int { kNumbers, kScores, kObjectness, kPriors, kFrames };
  DecodeBoxes decode;
  SelectBoxes select;

  auto attributes() const { return std::tie(decode, select); }
  Types infer(InputTypes in) const { return select.infer(in); }
  void reference(const Tensors& in, const Tensors& out) const {
    const Tensor boxes = evaluate(decode, {in[kNumbers], in[kPriors], in[kFrames]})[0];
    select.reference(std::vector{boxes, in[kScores], in[kObjectness]}, out);
  }
};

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
        boxes_(problem.input(SelectBoxes::kBoxes)),
        scores_(problem.input(SelectBoxes::kScores)),
        objectness_(problem.input(SelectBoxes::kObjectness)),
        count_(scores_.shape[1]),
        classes_(scores_.shape[2]),
        simd_(machine.simd),
        candidates_(bytes_, count_ * classes_),
        kept_boxes_(bytes_, count_) {
    if (const auto* fused = problem.op.as<DecodeAndSelect>()) decode_ = fused->decode;
  }

  size_t scratch_bytes() const { return bytes_; }
  static std::string detail() { return {}; }

  void operator()(const Call& call) const {
    for (int64_t picture = 0; picture < scores_.shape[0]; ++picture) {
      std::span<Candidate> found = collect(call, picture);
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
    const float* t = call.input<float>(SelectBoxes::kBoxes) + picture * boxes_.strides[0] + index * boxes_.strides[1];
    const int64_t step = boxes_.strides[2];
    if (!decode_) return {t[0], t[step], t[2 * step], t[3 * step]};
    return decode_->decode(t[0], t[step], t[2 * step], t[3 * step],
                           call.input<ops::Prior>(DecodeAndSelect::kPriors)[index],
                           call.input<ops::Frame>(DecodeAndSelect::kFrames)[picture]);
  }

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
  std::optional<DecodeBoxes> decode_;
  Operand boxes_;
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

bool accepts(const Problem& problem) {
  return (is_op<SelectBoxes>(problem) || is_op<DecodeAndSelect>(problem)) &&
         is_f32(problem.input(SelectBoxes::kScores));
}

}  // namespace

Graph fuse_box_decoding(const Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, const Node& node, const Values& inputs) -> Values {
    const auto* select = node.op.as<SelectBoxes>();
    const Node* decode =
        select != nullptr ? rewriter.sole_producer<DecodeBoxes>(node.inputs[SelectBoxes::kBoxes]) : nullptr;
    if (decode == nullptr || rewriter.target.dtype(decode->inputs[DecodeBoxes::kNumbers]) != DType::F32) return {};
    const Values& raw = decode->inputs;
    return rewriter.target.add_many(
        DecodeAndSelect{*decode->op.as<DecodeBoxes>(), *select},
        {raw[DecodeBoxes::kNumbers], inputs[SelectBoxes::kScores], optional_at(inputs, SelectBoxes::kObjectness),
         raw[DecodeBoxes::kPriors], raw[DecodeBoxes::kFrames]});
  });
}

const Kernel kSelectBoxesKernel{"select boxes", accepts,
                                dense_except<SelectBoxes::kBoxes, SelectBoxes::kScores, SelectBoxes::kObjectness>,
                                prepare_selection};

}  // namespace convlite::cpu
