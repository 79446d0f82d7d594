// Decodes boxes, then selects them in two launches: one block suppresses within each class of each picture, and a
// second pass finds each survivor's rank among all classes. Every list has room for all boxes, so none is dropped.
#include "cuda/kernels/loop.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/vision/float_input.cuh"
#include "cuda/vision/kernels.hpp"
#include "graph/kernel_rules.hpp"
#include "ops/boxes.hpp"

namespace convlite::cuda {
namespace {

using ops::DecodeBoxes;
using ops::SelectBoxes;

constexpr unsigned kAllLanes = 0xFFFFFFFF;
/// Suppression takes candidates a warp's width at a time, with one warp for each.
constexpr int kSuppressionThreads = kWarpSize * kWarpSize;

struct Decoding {
  DecodeBoxes op;
  FloatInput numbers;
  int count;
  const ops::Prior* priors = nullptr;
  const ops::Frame* frames = nullptr;
  ops::Box* boxes = nullptr;
};

__global__ void __launch_bounds__(kBlockSize) decode_boxes(const Decoding p) {
  ptx::join_chain();
  const int picture = int(blockIdx.y);
  const int index = int(blockIdx.x * kBlockSize + threadIdx.x);
  if (index >= p.count) return;
  const auto number = [&](int column) { return p.numbers(picture, index, column); };
  p.boxes[int64_t(picture) * p.count + index] =
      p.op.decode(number(0), number(1), number(2), number(3), p.priors[index], p.frames[picture]);
}

Launch prepare_decoding(const Problem& problem, Workshop& /*workshop*/) {
  const Operand& numbers = problem.input(DecodeBoxes::kNumbers);
  const Decoding fixed{*problem.op.as<DecodeBoxes>(), FloatInput(numbers), int(numbers.shape[1])};
  const LaunchShape shape{dim3(ceil_div(fixed.count, kBlockSize), numbers.shape[0]), kBlockSize};
  return {[=](const Call& call) {
    Decoding p = fixed;
    p.numbers.data = call.input(DecodeBoxes::kNumbers);
    p.priors = call.input<ops::Prior>(DecodeBoxes::kPriors);
    p.frames = call.input<ops::Frame>(DecodeBoxes::kFrames);
    p.boxes = call.output<ops::Box>();
    launch(call.stream, decode_boxes, shape, p);
  }};
}

struct alignas(8) Candidate {
  float score;
  int index;
};

struct Selection {
  SelectBoxes op;
  FloatInput scores;
  FloatInput objectness;
  int box_count;
  int classes;
  const ops::Box* boxes = nullptr;
  Candidate* lists = nullptr;  ///< [N, C, 2, K]: the candidates, which the survivors then replace; and the sorted ones.
  int* survivors = nullptr;    ///< [N, C]
  ops::SelectedBox* selected = nullptr;
  int* counts = nullptr;

  __device__ int64_t slot(int label) const { return int64_t(blockIdx.y) * classes + label; }
  __device__ Candidate* list(int label) const { return lists + slot(label) * 2 * box_count; }
  __device__ ops::Box box(const Candidate& candidate) const {
    return boxes[int64_t(blockIdx.y) * box_count + candidate.index];
  }
};

__device__ bool is_best_class(const Selection& p, int picture, int index, int label, float raw) {
  bool best = true;
  for (int other = 0; other < p.classes; ++other) {
    const float rival = p.scores(picture, index, other);
    best &= !(rival > raw || (rival == raw && other < label));
  }
  return best;
}

/// Appends the class's candidates to `found` in any order, and returns their number.
__device__ int collect(const Selection& p, int label, Candidate* found) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const int picture = int(blockIdx.y);
  for (int index = int(threadIdx.x); index < p.box_count; index += kSuppressionThreads) {
    const float objectness =
        p.objectness.data != nullptr ? ops::logistic_if(p.op.logistic_objectness, p.objectness(picture, index)) : 1;
    if (p.op.objectness_gates && !(objectness > p.op.threshold)) continue;
    const float raw = p.scores(picture, index, label);
    const float score = objectness * ops::logistic_if(p.op.logistic_scores, raw);
    if (score > p.op.threshold && (!p.op.best_class_only || is_best_class(p, picture, index, label, raw))) {
      found[atomicAdd(&count, 1)] = {score, index};
    }
  }
  __syncthreads();
  return count;
}

/// Counts each candidate's betters. Lists are short as a rule, and suppression is quadratic anyway.
__device__ void sort_by_rank(const Candidate* found, int count, Candidate* sorted) {
  for (int i = int(threadIdx.x); i < count; i += kSuppressionThreads) {
    const Candidate own = found[i];
    int rank = 0;
    for (int j = 0; j < count; ++j) {
      const Candidate other = found[j];
      rank += other.score > own.score || (other.score == own.score && other.index < own.index) ? 1 : 0;
    }
    sorted[rank] = own;
  }
  __syncthreads();
}

/// Writes the survivors to `kept`, in order, and returns their number.
__device__ int suppress(const Selection& p, const Candidate* sorted, int count, Candidate* kept) {
  // For each candidate of a group, a bit for each one that would remove it. Its own bit says that it is out already.
  __shared__ unsigned removers[kWarpSize];
  const int warp = int(threadIdx.x) / kWarpSize;
  const int lane = int(threadIdx.x) % kWarpSize;
  int total = 0;
  for (int first = 0; first < count; first += kWarpSize) {
    bool is_out = first + warp >= count;
    bool removes = false;
    if (!is_out && p.op.overlap < 1) {
      const ops::Box own = p.box(sorted[first + warp]);
      removes = lane < warp && p.op.suppresses(p.box(sorted[first + lane]), own);
      for (int i = lane; i < total && !is_out; i += kWarpSize) is_out = p.op.suppresses(p.box(kept[i]), own);
    }
    const unsigned mask = __ballot_sync(kAllLanes, removes) | (__any_sync(kAllLanes, is_out) != 0 ? 1U << warp : 0);
    if (lane == 0) removers[warp] = mask;
    __syncthreads();
    unsigned alive = 0;
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) {
      if ((removers[i] & (alive | 1U << i)) == 0) alive |= 1U << i;
    }
    if (warp == 0 && (alive >> lane & 1) != 0) kept[total + __popc(alive & ((1U << lane) - 1))] = sorted[first + lane];
    total += __popc(alive);
    __syncthreads();
  }
  return total;
}

__global__ void __launch_bounds__(kSuppressionThreads) suppress_by_class(const Selection p) {
  ptx::join_chain();
  const int label = int(blockIdx.x);
  Candidate* list = p.list(label);
  Candidate* sorted = list + p.box_count;
  const int count = collect(p, label, list);
  sort_by_rank(list, count, sorted);
  const int survivors = suppress(p, sorted, count, list);
  if (threadIdx.x == 0) p.survivors[p.slot(label)] = survivors;
}

/// How many of class `other`'s survivors come before one of class `label` that has this score.
__device__ int count_ahead(const Selection& p, int other, int label, float score) {
  const Candidate* list = p.list(other);
  int low = 0;
  int high = p.survivors[p.slot(other)];
  while (low < high) {
    const int middle = low + (high - low) / 2;
    const float rival = list[middle].score;
    if (rival > score || (rival == score && other < label)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// One warp places each survivor of the block's class. The block after the last class counts them all.
__global__ void __launch_bounds__(kBlockSize) merge_classes(const Selection p) {
  ptx::join_chain();
  const int label = int(blockIdx.x);
  const int lane = int(threadIdx.x) % kWarpSize;
  ops::SelectedBox* selected = p.selected + blockIdx.y * p.op.capacity;
  if (label == p.classes) {
    int total = 0;
    for (int other = lane; other < p.classes; other += kWarpSize) total += p.survivors[p.slot(other)];
    total = __reduce_add_sync(kAllLanes, total);
    if (threadIdx.x == 0) p.counts[blockIdx.y] = total;
    for (int64_t row = int64_t(total) + threadIdx.x; row < p.op.capacity; row += kBlockSize) selected[row] = {};
    return;
  }
  const int survivors = p.survivors[p.slot(label)];
  for (int i = int(threadIdx.x) / kWarpSize; i < survivors; i += kBlockSize / kWarpSize) {
    const Candidate own = p.list(label)[i];
    const ops::Box box = p.box(own);
    int rank = 0;
    for (int other = lane; other < p.classes; other += kWarpSize) {
      rank += other == label ? i : count_ahead(p, other, label, own.score);
    }
    rank = __reduce_add_sync(kAllLanes, rank);
    if (lane == 0 && rank < p.op.capacity) selected[rank] = {box.x1, box.y1, box.x2, box.y2, own.score, float(label)};
  }
}

Launch prepare_selection(const Problem& problem, Workshop& /*workshop*/) {
  const Operand& scores = problem.input(SelectBoxes::kScores);
  const Selection fixed{*problem.op.as<SelectBoxes>(), FloatInput(scores),
                        FloatInput(problem.input(SelectBoxes::kObjectness)), int(scores.shape[1]),
                        int(scores.shape[2])};
  const int64_t pictures = scores.shape[0];
  const int64_t listed = 2 * scores.shape.count();
  const auto run = [=](const Call& call) {
    Selection p = fixed;
    p.scores.data = call.input(SelectBoxes::kScores);
    p.objectness.data = call.input(SelectBoxes::kObjectness);
    p.boxes = call.input<ops::Box>(SelectBoxes::kBoxes);
    p.lists = static_cast<Candidate*>(call.scratch);
    p.survivors = reinterpret_cast<int*>(p.lists + listed);
    p.selected = call.output<ops::SelectedBox>(SelectBoxes::kSelected);
    p.counts = call.output<int>(SelectBoxes::kCounts);
    launch(call.stream, suppress_by_class, {dim3(p.classes, pictures), kSuppressionThreads}, p);
    launch(call.stream, merge_classes, {dim3(p.classes + 1, pictures), kBlockSize}, p);
  };
  return {run, listed * sizeof(Candidate) + pictures * fixed.classes * sizeof(int)};
}

}  // namespace

const Kernel kDecodeBoxesKernel{"decode_boxes", is_op<DecodeBoxes>, dense_except<DecodeBoxes::kNumbers>,
                                prepare_decoding};
const Kernel kSelectBoxesKernel{"select_boxes", is_op<SelectBoxes>,
                                dense_except<SelectBoxes::kScores, SelectBoxes::kObjectness>, prepare_selection};

}  // namespace convlite::cuda
