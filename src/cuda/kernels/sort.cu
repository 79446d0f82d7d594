// Top-k, which ranks the elements of lines.
#include "cuda/kernels/any_type.cuh"
#include "cuda/kernels/ranking.hpp"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"

namespace convlite::cuda {
namespace {

/// No two entries of a line are equal, so every way of sorting gives the same order.
struct alignas(16) Entry {
  uint64_t key;
  int64_t position;

  __device__ bool precedes(const Entry& other) const {
    return key != other.key ? key > other.key : position < other.position;
  }
};

/// A line is sorted in runs, of which only the best `count` entries are kept. Runs merge until one is left.
/// Lines are padded to a power of two of runs with entries that come last.
struct Ranking {
  AnyArray input;
  int64_t* result;
  bool largest;
  int64_t count;
  int64_t runs;  ///< In each line, before this launch.
  int64_t kept;  ///< Of each run, likewise.
  int ways;      ///< The runs that merge into one, a power of two up to a warp's size.
  const Entry* from;
  Entry* to;  ///< Null in the last launch.
  Walk walk;

  __device__ Entry entry(int64_t line_offset, int64_t position) const {
    constexpr uint64_t kSign = uint64_t{1} << 63;
    if (position >= walk.length) return {0, position};
    const int64_t offset = line_offset + position * walk.input_stride;
    uint64_t key = ~uint64_t{0};
    if (!is_float(input.dtype)) {
      key = uint64_t(input.integer(offset)) ^ (is_signed_integer(input.dtype) ? kSign : 0);
    } else if (const double value = input.real(offset); !isnan(value)) {
      const auto magnitude = uint64_t(__double_as_longlong(fabs(value)));
      key = value < 0 ? kSign - magnitude : kSign + magnitude;
    }
    return {largest ? key : ~key, position};
  }

  /// Puts an entry in place `rank` of a run that keeps `capacity`. Runs are numbered through all lines.
  __device__ void emit(int64_t run, int64_t rank, int64_t capacity, const Entry& entry) const {
    if (rank >= capacity) return;
    if (to != nullptr) {
      to[run * capacity + rank] = entry;
    } else {
      result[walk.lines.at(run).offsets[Walk::kOutput] + rank * walk.output_stride] = entry.position;
    }
  }
};

__global__ void __launch_bounds__(kBlockSize) best_kernel(const __grid_constant__ Ranking p) {
  const Walk::Walker walker = p.walk.walker();
  ptx::join_chain();
  if (!walker.exists) return;
  Entry best = p.entry(walker.input, walker.lane);
#pragma unroll 4
  for (int64_t i = walker.lane + p.walk.width; i < p.walk.length; i += p.walk.width) {
    const Entry other = p.entry(walker.input, i);
    if (other.precedes(best)) best = other;
  }
  for (int mask = 1; mask < p.walk.width; mask *= 2) {
    const Entry other{__shfl_xor_sync(~0U, best.key, mask), __shfl_xor_sync(~0U, best.position, mask)};
    if (other.precedes(best)) best = other;
  }
  if (walker.lane == 0) p.result[walker.output] = best.position;
}

constexpr int kLongestRun = 1024;

/// A bitonic sort of one run, with a thread for each two entries.
__global__ void __launch_bounds__(kLongestRun / 2) sort_runs_kernel(const __grid_constant__ Ranking p) {
  __shared__ Entry entries[kLongestRun];
  const int thread = int(threadIdx.x);
  const int size = 2 * int(blockDim.x);
  const int64_t line_offset = p.walk.lines.at(blockIdx.x / p.runs).offsets[Walk::kInput];
  const int64_t first = blockIdx.x % p.runs * size;
  ptx::join_chain();
  for (int i = thread; i < size; i += size / 2) entries[i] = p.entry(line_offset, first + i);
  __syncthreads();
  for (int sorted = 2; sorted <= size; sorted *= 2) {
    for (int distance = sorted / 2; distance > 0; distance /= 2) {
      const int low = 2 * thread - (thread & (distance - 1));
      const Entry a = entries[low];
      const Entry b = entries[low + distance];
      if (b.precedes(a) == ((low & sorted) == 0)) {
        entries[low] = b;
        entries[low + distance] = a;
      }
      __syncthreads();
    }
  }
  for (int i = thread; i < size; i += size / 2) p.emit(blockIdx.x, i, p.kept, entries[i]);
}

/// The threads that share an entry: one for each other run, and a spare one to make a power of two.
__host__ __device__ int searchers(int ways) { return ways == 2 ? 1 : ways; }

/// An entry's new rank is its old one, plus the number of entries in the other runs that precede it.
__global__ void __launch_bounds__(kBlockSize) merge_runs_kernel(const __grid_constant__ Ranking p) {
  const int team = searchers(p.ways);
  const int member = int(threadIdx.x) & (team - 1);
  const int64_t number = thread_number() >> (__ffs(team) - 1);
  const int64_t run = number / p.kept;
  const bool exists = run < p.runs * p.walk.lines.count;
  ptx::join_chain();
  const Entry entry = p.from[exists ? number : 0];
  const Entry* other = p.from + (run ^ (member + 1)) * p.kept;
  int64_t low = 0;
  for (int64_t high = exists && member + 1 < p.ways ? p.kept : 0; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (other[middle].precedes(entry)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  for (int mask = 1; mask < team; mask *= 2) low += __shfl_xor_sync(~0U, low, mask);
  if (exists && member == 0)
    p.emit(run / p.ways, number - run * p.kept + low, std::min(p.ways * p.kept, p.count), entry);
}

}  // namespace

Launch prepare_ranking(const ops::TopK& op, const Operand& input, const Operand& result) {
  constexpr int64_t kLongestWalk = 4096;
  constexpr int64_t kFewEntries = 1 << 14;
  const Walk walk(input, result, op.axis);
  const int64_t padded = std::max<int64_t>(int64_t(std::bit_ceil(uint64_t(walk.length))), 2 * kWarpSize);
  // Where there are few entries, more threads doing more work in fewer launches finish sooner.
  const bool is_small = walk.lines.count * padded <= kFewEntries;
  const int64_t run_length = std::min<int64_t>(padded, is_small ? kLongestRun / 4 : kLongestRun);
  const int64_t most_ways = is_small ? kWarpSize : 2;
  const Ranking prepared{{nullptr, input.dtype},         nullptr, op.largest, op.count, padded / run_length,
                         std::min(run_length, op.count), 0,       nullptr,    nullptr,  walk};
  const bool walks = op.count == 1 && walk.length <= kLongestWalk;
  const int64_t buffer_entries = walks || prepared.runs == 1 ? 0 : walk.lines.count * prepared.runs * prepared.kept;
  const auto run = [=](const Call& call) {
    Ranking p = prepared;
    p.input.data = call.inputs[0];
    p.result = call.output<int64_t>();
    if (walks) return launch(call.stream, best_kernel, walk.launch_shape(), p);
    auto* const buffers = static_cast<Entry*>(call.scratch);
    p.to = p.runs > 1 ? buffers : nullptr;
    launch(call.stream, sort_runs_kernel, {unsigned(walk.lines.count * p.runs), unsigned(run_length / 2)}, p);
    for (; p.runs > 1; p.runs /= p.ways, p.kept = std::min(p.ways * p.kept, p.count)) {
      p.ways = int(std::min(p.runs, most_ways));
      p.from = p.to;
      p.to = p.runs == p.ways ? nullptr : p.from == buffers ? buffers + buffer_entries : buffers;
      launch(call.stream, merge_runs_kernel, thread_for_each(walk.lines.count * p.runs * p.kept * searchers(p.ways)),
             p);
    }
  };
  return {run, 2 * buffer_entries * sizeof(Entry)};
}

const Kernel kTopKKernel{
    .name = "top_k",
    .accepts = is_op<ops::TopK>,
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          return prepare_ranking(*problem.op.as<ops::TopK>(), problem.input(0), problem.output());
        },
};

}  // namespace convlite::cuda
