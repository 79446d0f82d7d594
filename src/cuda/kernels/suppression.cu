// Non-maximum suppression. A *line* is one class of one picture. Its boxes are ranked, and then settled in *rounds* of
// falling score, with a thread for each candidate.
//
// A round first compares each candidate with the boxes that were kept before and with the better ones of the round, in
// *groups* of 32. Where lines are few, that is a launch of its own, which spreads over the card.
#include <utility>

#include "cuda/kernels/loop.cuh"
#include "cuda/kernels/ranking.hpp"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"
#include "ops/regions.hpp"

namespace convlite::cuda {
namespace {

constexpr int kGroups = kWarpSize;
constexpr int kRoundBoxes = kGroups * kWarpSize;

struct alignas(16) Box {
  float low[2];
  float high[2];

  __device__ static Box between(float4 corners) {
    return {{fminf(corners.x, corners.z), fminf(corners.y, corners.w)},
            {fmaxf(corners.x, corners.z), fmaxf(corners.y, corners.w)}};
  }
  template <class Real>
  __device__ Real area() const {
    return (Real(high[0]) - low[0]) * (Real(high[1]) - low[1]);
  }
  __device__ Box of_lane(int lane) const {
    return {{__shfl_sync(~0U, low[0], lane), __shfl_sync(~0U, low[1], lane)},
            {__shfl_sync(~0U, high[0], lane), __shfl_sync(~0U, high[1], lane)}};
  }

  /// Floats decide, unless that is a close call.
  __device__ bool overlaps(const Box& other, float threshold) const {
    const Box common{{fmaxf(low[0], other.low[0]), fmaxf(low[1], other.low[1])},
                     {fminf(high[0], other.high[0]), fminf(high[1], other.high[1])}};
    if (!(common.low[0] < common.high[0] && common.low[1] < common.high[1])) return 0 > threshold;
    const float either = area<float>() + other.area<float>() - common.area<float>();
    const float excess = common.area<float>() - threshold * either;
    if (fabsf(excess) > 1e-4F * either && either > 1e-30F) return excess > 0;
    return float(common.area<double>() / (area<double>() + other.area<double>() - common.area<double>())) > threshold;
  }
};

/// What a launch of comparisons leaves for one line.
struct Comparisons {
  uint32_t rivals[kGroups][kRoundBoxes];  ///< The boxes of each group that would suppress a candidate.
  uint32_t beaten[kGroups][kGroups];      ///< For each group of candidates, by each share of the earlier boxes.
};

struct Suppression {
  ops::NonMaxSuppression op;
  const float4* boxes;
  const float* scores;
  const int64_t* order;
  int64_t* result;
  int64_t* kept;  ///< In each line, between launches.
  Comparisons* comparisons;
  int64_t classes;
  int64_t count;
  int64_t start;  ///< The ranks that this launch settles.
  int64_t end;
};

class Line {
 public:
  __device__ Line(const Suppression& p, int64_t line)
      : p_(p),
        boxes_(p.boxes + line / p.classes * p.count),
        scores_(p.scores + line * p.count),
        order_(p.order + line * p.count),
        result_(p.result + line * p.op.most) {}

  __device__ int64_t ranked(int64_t rank) const { return order_[std::min(rank, p_.count - 1)]; }
  __device__ Box box(int64_t rank) const { return Box::between(boxes_[ranked(rank)]); }
  __device__ bool competes(int64_t rank) const {
    return rank < p_.count && scores_[ranked(rank)] > p_.op.score_threshold;
  }
  /// NaN ranks first, and does not compete.
  __device__ bool ends_at(int64_t rank, int64_t kept) const {
    return kept >= p_.op.most || scores_[ranked(rank)] <= p_.op.score_threshold;
  }
  __device__ int64_t& result(int64_t place) const { return result_[place]; }

  /// For a whole warp, whose candidates are number `own` of the round from `start`.
  __device__ uint32_t rivals(const Box& candidate, int own, int64_t start, int group) const {
    if (group > own / kWarpSize) return 0;
    const uint32_t better = group < own / kWarpSize ? ~0U : (1U << own % kWarpSize) - 1;
    return overlaps(candidate, box(start + group * kWarpSize + threadIdx.x % kWarpSize)) & better;
  }

  /// For a whole warp, by every `step`th group of the boxes kept so far.
  __device__ bool is_beaten(const Box& candidate, int64_t kept, int first_group, int step) const {
    uint32_t any = 0;
    for (int64_t first = first_group * kWarpSize; first < kept; first += step * kWarpSize)
      any |= overlaps(candidate, Box::between(boxes_[result_[std::min(first + threadIdx.x % kWarpSize, kept - 1)]]));
    return any != 0;
  }

 private:
  /// A bit for each lane's `rival`.
  __device__ uint32_t overlaps(const Box& candidate, const Box& rival) const {
    uint32_t bits = 0;
#pragma unroll 2
    for (int lane = 0; lane < kWarpSize; ++lane)
      bits |= uint32_t(candidate.overlaps(rival.of_lane(lane), p_.op.iou_threshold)) << lane;
    return bits;
  }

  const Suppression& p_;
  const float4* boxes_;
  const float* scores_;
  const int64_t* order_;
  int64_t* result_;
};

/// The grid is [candidates, groups, lines].
__global__ void __launch_bounds__(kBlockSize) compare_kernel(const __grid_constant__ Suppression p) {
  const Line line(p, blockIdx.z);
  const auto own = int(thread_number());
  const auto group = int(blockIdx.y);
  ptx::join_chain();
  const int64_t kept = p.start > 0 ? p.kept[blockIdx.z] : 0;
  if (line.ends_at(p.start, kept)) return;
  const Box box = line.box(p.start + own);
  Comparisons& found = p.comparisons[blockIdx.z];
  found.rivals[group][own] = line.rivals(box, own, p.start, group);
  const uint32_t beaten = __ballot_sync(~0U, line.is_beaten(box, kept, group, kGroups));
  if (own % kWarpSize == 0) found.beaten[own / kWarpSize][group] = beaten;
}

/// A candidate stays if none of its rivals does. Applying that to all at once settles the best unsettled one each time,
/// and usually nearly all. It leaves a bit for each in `staying`.
__device__ bool settle(bool is_alive, const uint32_t (&rivals)[kGroups], uint32_t (&staying)[kGroups]) {
  for (bool stays = is_alive;;) {
    const uint32_t bits = __ballot_sync(~0U, stays);
    if (threadIdx.x % kWarpSize == 0) staying[threadIdx.x / kWarpSize] = bits;
    __syncthreads();
    uint32_t threats = 0;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) threats |= rivals[group] & staying[group];
    const bool stayed = std::exchange(stays, is_alive && threats == 0);
    if (__syncthreads_or(int(stays != stayed)) == 0) return stays;
  }
}

/// A block takes one line.
template <bool kIsCompared>
__global__ void __launch_bounds__(kRoundBoxes) settle_kernel(const __grid_constant__ Suppression p) {
  __shared__ __align__(16) uint32_t staying[kGroups];
  const Line line(p, blockIdx.x);
  const auto own = int(threadIdx.x);
  const int warp = own / kWarpSize;
  const int lane = own % kWarpSize;
  ptx::join_chain();

  int64_t kept = p.start > 0 ? p.kept[blockIdx.x] : 0;
  for (int64_t start = p.start; start < p.end && !line.ends_at(start, kept); start += kRoundBoxes) {
    bool is_alive = line.competes(start + own);
    uint32_t rivals[kGroups] = {};
    if constexpr (kIsCompared) {
      const Comparisons& found = p.comparisons[blockIdx.x];
#pragma unroll
      for (int group = 0; group < kGroups; ++group) rivals[group] = found.rivals[group][own];
      is_alive &= (__reduce_or_sync(~0U, found.beaten[warp][lane]) >> lane & 1) == 0;
    } else if (__any_sync(~0U, is_alive)) {
      const Box box = line.box(start + own);
      is_alive &= !line.is_beaten(box, kept, 0, 1);
#pragma unroll 1
      for (int group = 0; group <= warp; ++group) rivals[group] = line.rivals(box, own, start, group);
    }
    const bool stays = settle(is_alive, rivals, staying);
    const int in_group = lane < int(blockDim.x) / kWarpSize ? __popc(staying[lane]) : 0;
    const int64_t place =
        kept + __reduce_add_sync(~0U, lane < warp ? in_group : 0) + __popc(staying[warp] & ((1U << lane) - 1));
    if (stays && place < p.op.most) line.result(place) = line.ranked(start + own);
    kept += __reduce_add_sync(~0U, in_group);
    __syncthreads();
  }
  if (p.end < p.count) {
    __syncthreads();
    if (own == 0) p.kept[blockIdx.x] = kept;
    return;
  }
  for (int64_t place = kept + own; place < p.op.most; place += blockDim.x) line.result(place) = -1;
}

Launch prepare_suppression(const Problem& problem, Workshop& workshop) {
  // A spread round costs two launches even if nothing is left for it.
  constexpr int64_t kMostSpreadRounds = 8;
  constexpr int64_t kMostSpreadLines = 16;
  constexpr int64_t kFewBoxes = 64;
  using Op = ops::NonMaxSuppression;
  const Operand& scores = problem.input(Op::kScores);
  const int64_t lines = scores.shape[0] * scores.shape[1];
  const int64_t count = scores.shape[2];
  const Operand order{Layout::row_major({DType::I64, scores.shape}), true};
  const Launch ranking = prepare_ranking({2, count}, scores, order);
  const bool spreads = lines <= kMostSpreadLines && count > kFewBoxes;
  const int64_t spread_end =
      spreads ? std::min(count, std::array{kMostSpreadRounds, int64_t{1}, int64_t{0}}[workshop.choose(3)] * kRoundBoxes)
              : 0;
  const auto threads = unsigned(std::min<int64_t>(round_up(count, kWarpSize), kRoundBoxes));
  const Suppression prepared{.op = *problem.op.as<Op>(), .classes = scores.shape[1], .count = count};

  const auto run = [=](const Call& call) {
    void* const ranked = static_cast<char*>(call.scratch) + ranking.scratch_bytes;
    ranking.run({call.inputs + Op::kScores, &ranked, call.scratch, call.stream});
    Suppression p = prepared;
    p.boxes = call.input<float4>(Op::kBoxes);
    p.scores = call.input<float>(Op::kScores);
    p.order = static_cast<int64_t*>(ranked);
    p.result = call.output<int64_t>();
    p.kept = static_cast<int64_t*>(ranked) + lines * count;
    p.comparisons = reinterpret_cast<Comparisons*>(p.kept + lines);
    for (; p.start < spread_end; p.start = p.end) {
      p.end = p.start + kRoundBoxes;
      launch(call.stream, compare_kernel, {{ceil_div(threads, kBlockSize), kGroups, unsigned(lines)}, kBlockSize}, p);
      launch(call.stream, settle_kernel<true>, {unsigned(lines), threads}, p);
    }
    p.end = count;
    if (p.start < count) launch(call.stream, settle_kernel<false>, {unsigned(lines), threads}, p);
  };
  return {run, ranking.scratch_bytes + lines * ((count + 1) * sizeof(int64_t) + (spreads ? sizeof(Comparisons) : 0))};
}

}  // namespace

const Kernel kSuppressionKernel{
    .name = "suppression",
    .accepts = is_op<ops::NonMaxSuppression>,
    .format =
        [](const Problem&, int index) {
          return Format{Format::RowMajor, index == ops::NonMaxSuppression::kBoxes ? kVectorAlignment : 1};
        },
    .prepare = prepare_suppression,
};

}  // namespace convlite::cuda
