// Shares the lines along one axis among teams of threads, for reductions, softmax and norms.
//
// Where the axis is dense in memory, a team has one line, and a thread's lanes lie along it. Otherwise a team has as
// many neighbouring lines as a thread has lanes, and the threads of a warp belong to neighbouring teams.
#pragma once

#include <bit>

#include "cuda/kernels/lanes.cuh"

namespace convlite::cuda {

/// A thread keeps this many loads in flight. Together they are a batch.
inline constexpr int kBatchSteps = 4;

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

/// Operand 0 is the one that is read.
template <int kOperands>
struct Lines {
  /// An operand that has size one along `axis` holds one value for each line.
  Lines(const std::array<const Operand*, kOperands>& operands, int axis, int lanes, int multiprocessors)
      : length(operands[0]->shape[axis]) {
    Nest<kOperands> nest{operands[0]->shape.with(axis, 1), {}};
    for (int k = 0; k < kOperands; ++k) nest.strides[k] = operands[k]->strides;
    nest = nest.simplified();
    const int64_t stride = std::abs(operands[0]->strides[axis]);
    along = nest.shape.count() == 1 || stride <= std::abs(nest.strides[0].back());
    chunks = {nest, operands, along ? 1 : lanes};
    choose_team(lanes, multiprocessors);

    const auto has_vectors = [&](int k) {
      const auto whole = [&](int64_t each) { return each % lanes == 0 || nest.shape.count() == 1; };
      return operands[k]->strides[axis] == 1 && is_aligned_for(*operands[k], lanes) &&
             std::ranges::all_of(nest.strides[k], whole);
    };
    const bool adjacent = has_vectors(0);
    member_spacing = along && adjacent ? lanes : 1;
    lane_shift = along && !adjacent ? team_shift : 0;
    step_spacing = (along ? lanes : 1) << team_shift;
    for (int k = 0; k < kOperands; ++k) {
      strides[k] = operands[k]->strides[axis];
      if (along) {
        chunks.access[k] = {strides[k] * (1 << lane_shift), adjacent && has_vectors(k)};
      } else if (operands[k]->shape[axis] > 1 && strides[k] % lanes != 0) {
        chunks.access[k].vector = false;
      }
    }
  }

  bool is_whole(int operand, int lanes) const {
    return along ? chunks.access[operand].vector && length % lanes == 0 : chunks.is_whole(operand);
  }
  int64_t blocks() const { return ceil_div(chunks.loop.count, kBlockSize >> team_shift); }
  __host__ __device__ int64_t batch_length() const { return kBatchSteps * step_spacing; }

  /// How many rows of blocks should share the lines. A second launch costs as much as a few batches, and pays where
  /// blocks would be few and long.
  int64_t useful_parts(int multiprocessors) const {
    constexpr int kFewBatches = 3;
    constexpr int kBlocksEach = 4;
    const int64_t batches = ceil_div(length, batch_length());
    return batches <= kFewBatches ? 1 : std::clamp<int64_t>(kBlocksEach * multiprocessors / blocks(), 1, batches);
  }
  int64_t part_length(int64_t parts) const { return round_up(ceil_div(length, parts), batch_length()); }

  /// What one thread does.
  struct Member {
    typename Loop<kOperands>::Position line;
    int64_t team;
    int rank;   ///< In its team.
    int first;  ///< Its first position along the axis.
    int lines;  ///< Zero for a team past the end.
  };
  __device__ Member member() const {
    const int thread = int(threadIdx.x);
    const int teams = kBlockSize >> team_shift;
    const int rank = along ? thread & ((1 << team_shift) - 1) : thread >> (kBlockShift - team_shift);
    const int64_t team = int64_t(blockIdx.x) * teams + (along ? thread >> team_shift : thread & (teams - 1));
    const auto line = chunks.loop.at(team);
    return {line, team, rank, rank * member_spacing, team < chunks.loop.count ? chunks.count_at(line) : 0};
  }

  /// The lanes that exist in a step of the batch that begins at `start`. It may exceed the number of lanes.
  __device__ int lanes_at(const Member& member, int64_t start, int step) const {
    const int left = int(std::min(length - start, batch_length())) - member.first - step * step_spacing;
    if (left <= 0 || member.lines == 0) return 0;
    return along ? ((left - 1) >> lane_shift) + 1 : member.lines;
  }
  __device__ int64_t position(const Member& member, int64_t start, int step) const {
    return start + member.first + step * step_spacing;
  }
  __device__ int64_t offset(int operand, const Member& member, int64_t start, int step) const {
    return member.line.offsets[operand] + position(member, start, step) * strides[operand];
  }

  /// Calls `visit(floats, start, step)` for the batches from `begin` to `end`. Without `load` there is only one, which
  /// `batch` still holds.
  template <bool kWhole, class T, class Visit>
  __device__ __forceinline__ void for_each_step(const T* input, const Member& member, int64_t begin, int64_t end,
                                                bool load, T padding, Lanes<T> (&batch)[kBatchSteps],
                                                Visit visit) const {
#pragma unroll 1
    for (int64_t start = begin; start < end; start += batch_length()) {
      if (load) {
#pragma unroll
        for (int step = 0; step < kBatchSteps; ++step) {
          batch[step] = chunks.access[0].template load<kVectorLanes<T>, kWhole>(input + offset(0, member, start, step),
                                                                                lanes_at(member, start, step), padding);
        }
      }
#pragma unroll
      for (int step = 0; step < kBatchSteps; ++step) visit(batch[step].template as<float>(), start, step);
    }
  }

  /// Gives every lane of every member the total of its line, always in one order. The whole block must call it.
  template <int kLanes, class Combine>
  __device__ void share_totals(float (&totals)[kLanes], Combine combine) const {
    if (!along) return share(totals, kBlockSize >> team_shift, kBlockSize, combine);
    float total[1] = {totals[0]};
#pragma unroll
    for (int i = 1; i < kLanes; ++i) total[0] = combine(total[0], totals[i]);
    share(total, 1, 1 << team_shift, combine);
#pragma unroll
    for (float& each : totals) each = total[0];
  }

  int64_t length;
  int64_t strides[kOperands];
  bool along;
  int team_shift;  ///< A team has 2 to this power threads.
  int lane_shift;  ///< A thread's lanes lie 2 to this power positions apart, if they lie along the axis.
  int member_spacing;
  int step_spacing;
  Chunks<kOperands> chunks;

 private:
  static constexpr int kBlockShift = std::countr_zero(unsigned(kBlockSize));

  /// The smallest team that takes a line in one batch, or in one step while the card has idle threads.
  void choose_team(int lanes, int multiprocessors) {
    const int64_t steps = along ? ceil_div(length, lanes) : length;
    const auto idle = [&] { return chunks.loop.count << team_shift < int64_t(multiprocessors) * kBlockSize; };
    const auto too_small = [&] {
      // Neighbouring teams read one 128-byte line between them, or a 32-byte sector on an idle card.
      const int largest = along || chunks.loop.count == 1 ? kBlockShift : kBlockShift - (idle() ? 1 : 3);
      return team_shift < largest && int64_t(idle() && along ? 1 : kBatchSteps) << team_shift < steps;
    };
    for (team_shift = 0; too_small();) ++team_shift;
  }

  /// Combines the threads whose numbers differ only in the bits from `first_bit` up to `end_bit`.
  template <int kCount, class Combine>
  __device__ static void share(float (&values)[kCount], int first_bit, int end_bit, Combine combine) {
    __shared__ float board[kCount][kBlockSize];
    int bit = first_bit;
#pragma unroll 1
    for (; bit < min(end_bit, kWarpSize); bit *= 2) {
#pragma unroll
      for (float& each : values) each = combine(each, __shfl_xor_sync(~0U, each, bit));
    }
    if (bit >= end_bit) return;
    const int first = int(threadIdx.x) & ~(end_bit - bit);
#pragma unroll
    for (int i = 0; i < kCount; ++i) board[i][threadIdx.x] = values[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = board[i][first];
#pragma unroll 1
    for (int other = bit; other < end_bit; other += bit) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) values[i] = combine(values[i], board[i][first + other]);
    }
    __syncthreads();
  }
};

}  // namespace convlite::cuda
