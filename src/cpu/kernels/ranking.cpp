// Top-k and non-maximum suppression.
#include <bit>
#include <cmath>

#include "cpu/kernels.hpp"
#include "cpu/kernels/lines.hpp"
#include "ops/indexing.hpp"
#include "ops/regions.hpp"

namespace convlite::cpu {
namespace {

/// A float's order above a position, so that sorting these integers puts the best first, and the earlier of equals.
class Ranked {
 public:
  Ranked(float value, int64_t position, bool largest) {
    const auto bits = std::bit_cast<uint32_t>(value + 0.0F);  // Adding zero makes −0 equal to it.
    const uint32_t rising = std::isnan(value) ? ~0U : (bits >> 31) != 0 ? ~bits : bits | 1U << 31;
    key_ = uint64_t(largest ? ~rising : rising) << 32 | uint64_t(position);
  }
  int64_t position() const { return uint32_t(key_); }
  bool operator<(const Ranked& other) const { return key_ < other.key_; }

  static constexpr int64_t kLongestLine = int64_t{1} << 32;

 private:
  uint64_t key_;
};

/// Zeros and ones need no sorting.
void rank_flags(const float* flags, int64_t length, const ops::TopK& top, int64_t* positions, int64_t step) {
  int64_t found = 0;
  for (const bool wanted : {top.largest, !top.largest}) {
    for (int64_t i = 0; i < length && found < top.count; ++i) {
      positions[found * step] = i;
      found += (flags[i] != 0) == wanted ? 1 : 0;
    }
  }
}

Launch prepare_top(const Problem& problem, Workshop& workshop) {
  constexpr int64_t kCycles = 300;
  const ops::TopK top = *problem.op.as<ops::TopK>();
  const Machine& machine = machine_of(workshop);
  const Lines lines(problem, top.axis, Staged::kCapacity, machine.team);
  size_t bytes = 0;
  const Scratch<float> staging(bytes, lines.length(), machine.team.size());
  const Scratch<Ranked> ranking(bytes, lines.length(), machine.team.size());
  const auto run = [=](const Call& call) {
    lines.run(machine.team, call, kCycles, [&](const Block& in, const Block& out, Extent extent, int seat) {
      float* values = staging.in(call, seat);
      Ranked* order = ranking.in(call, seat);
      for (int64_t row = 0; row < extent.rows; ++row) {
        gather(machine.simd, in.moved(row * in.pitch), {values}, {1, extent.columns});
        if (in.dtype == DType::Bool) {
          rank_flags(values, extent.columns, top, out.row<int64_t>(row), out.step);
          continue;
        }
        for (int64_t i = 0; i < extent.columns; ++i) order[i] = Ranked(values[i], i, top.largest);
        std::nth_element(order, order + top.count, order + extent.columns);
        std::sort(order, order + top.count);
        for (int64_t i = 0; i < top.count; ++i) out.row<int64_t>(row)[i * out.step] = order[i].position();
      }
    });
  };
  return {run, bytes};
}

struct Box {
  explicit Box(const float* corners)
      : left(std::min(corners[0], corners[2])),
        right(std::max(corners[0], corners[2])),
        top(std::min(corners[1], corners[3])),
        bottom(std::max(corners[1], corners[3])) {}

  double area() const { return (right - left) * (bottom - top); }
  float overlap(const Box& other) const {
    const double width = std::min(right, other.right) - std::max(left, other.left);
    const double height = std::min(bottom, other.bottom) - std::max(top, other.top);
    return width > 0 && height > 0 ? float(width * height / (area() + other.area() - width * height)) : 0;
  }

  double left;
  double right;
  double top;
  double bottom;
};

Launch prepare_suppression(const Problem& problem, Workshop& workshop) {
  using Suppression = ops::NonMaxSuppression;
  const Suppression op = *problem.op.as<Suppression>();
  const Team team = machine_of(workshop).team;
  const Shape shape = problem.input(Suppression::kScores).shape;
  size_t bytes = 0;
  const Scratch<Ranked> ranking(bytes, shape[2], team.size());
  const Scratch<Box> keeping(bytes, op.most, team.size());
  const auto run = [=](const Call& call) {
    team.for_each(shape[0] * shape[1], [&](int64_t line, int seat) {
      const float* scores = call.input<float>(Suppression::kScores) + line * shape[2];
      const float* boxes = call.input<float>(Suppression::kBoxes) + line / shape[1] * shape[2] * 4;
      int64_t* result = call.output<int64_t>() + line * op.most;
      Ranked* const order = ranking.in(call, seat);
      Ranked* end = order;
      for (int64_t i = 0; i < shape[2]; ++i) {
        if (scores[i] > op.score_threshold) *end++ = Ranked(scores[i], i, true);
      }
      std::sort(order, end);
      Box* const kept = keeping.in(call, seat);
      int64_t count = 0;
      for (const Ranked* next = order; next < end && count < op.most; ++next) {
        const Box box(boxes + 4 * next->position());
        if (std::any_of(kept, kept + count, [&](const Box& better) { return better.overlap(box) > op.iou_threshold; }))
          continue;
        kept[count] = box;
        result[count++] = next->position();
      }
      std::fill(result + count, result + op.most, -1);
    });
  };
  return {run, bytes};
}

}  // namespace

const Kernel kTopKKernel{
    .name = "top k",
    .accepts =
        [](const Problem& problem) {
          const auto* top = problem.op.as<ops::TopK>();
          const Operand& x = problem.input(0);
          return top != nullptr && (is_f32(x) || bit_width(x.dtype) <= 16) &&
                 x.shape[top->axis] <= Ranked::kLongestLine;
        },
    .format = nullptr,
    .prepare = prepare_top,
};

const Kernel kSuppressionKernel{
    .name = "suppression",
    .accepts =
        [](const Problem& problem) {
          return problem.op.as<ops::NonMaxSuppression>() != nullptr &&
                 problem.input(0).shape[1] <= Ranked::kLongestLine;
        },
    .format = [](const Problem&, int) { return Format{Format::RowMajor}; },
    .prepare = prepare_suppression,
};

}  // namespace convlite::cpu
