// Gathers, scatters and running sums, of every type.
#include "ops/indexing.hpp"

#include "cuda/kernels/any_type.cuh"
#include "cuda/kernels/map.cuh"
#include "cuda/kernels/table.hpp"

namespace convlite::cuda {
namespace {

/// The position that an index names on an axis, or −1.
__device__ int64_t resolve(int64_t index, int64_t length) {
  const int64_t position = index < 0 ? index + length : index;
  return position >= 0 && position < length ? position : -1;
}

struct Gathering {
  enum Role : int { kResult, kData, kIndices };
  void* result;
  const void* data;
  const int64_t* indices;
  int64_t length;
  int64_t stride;
  Chunks<3> chunks;
};

template <class T>
__global__ void __launch_bounds__(kBlockSize) gather_kernel(const __grid_constant__ Gathering p) {
  constexpr int kLanes = kVectorLanes<T>;
  const int64_t number = thread_number();
  const auto at = p.chunks.loop.at(number);
  const int count = p.chunks.count_at(at);
  ptx::join_chain();
  if (number >= p.chunks.loop.count) return;
  const T* data = static_cast<const T*>(p.data) + at.offsets[Gathering::kData];
  const int64_t* indices = p.indices + at.offsets[Gathering::kIndices];
  const Access& data_lanes = p.chunks.access[Gathering::kData];
  const int64_t index_stride = p.chunks.access[Gathering::kIndices].stride;
  Lanes<T> lanes{};
  if (index_stride == 0) {
    const int64_t position = resolve(*indices, p.length);
    if (position >= 0) lanes = data_lanes.load<kLanes>(data + position * p.stride, count);
  } else {
    lanes = Lanes<T>::of([&](int i) {
      const int64_t position = i < count ? resolve(indices[i * index_stride], p.length) : -1;
      return position >= 0 ? data[position * p.stride + i * data_lanes.stride] : T{};
    });
  }
  p.chunks.access[Gathering::kResult].store(static_cast<T*>(p.result) + at.offsets[Gathering::kResult], count, lanes);
}

Launch prepare_gather(const Problem& problem, Workshop& /*workshop*/) {
  const int axis = problem.op.as<ops::Gather>()->axis;
  const Operand& result = problem.output();
  const Operand& indices = problem.input(ops::Gather::kIndices);
  const Operand& data = problem.input(ops::Gather::kData);
  const auto lanes = int(kVectorAlignment / byte_size(data.dtype));
  const Nest<3> nest{result.shape, {result.strides, data.strides.with(axis, 0), indices.strides}};
  Gathering prepared{nullptr,
                     nullptr,
                     nullptr,
                     data.shape[axis],
                     data.strides[axis],
                     {nest.simplified(), {&result, &data, &indices}, lanes}};
  if (prepared.stride % lanes != 0) prepared.chunks.access[Gathering::kData].vector = false;
  const auto kernel = visit_bits(data.dtype, []<class T>(T) { return gather_kernel<T>; });
  return {[=](const Call& call) {
    Gathering parameters = prepared;
    parameters.result = call.output();
    parameters.data = call.input(ops::Gather::kData);
    parameters.indices = call.input<int64_t>(ops::Gather::kIndices);
    launch(call.stream, kernel, thread_for_each(prepared.chunks.loop.count), parameters);
  }};
}

/// After the data is copied to the result, replacements vote for the last among those with one target, which then
/// writes. Other updates must be applied in order, by the one thread that owns their target.
struct Scattering {
  enum Role : int { kResult, kVotes, kIndices, kUpdates, kRoles };
  enum class Phase : int32_t { Clear, Vote, Replace, Combine };
  Phase phase;
  ops::Binary::Kind operation;
  AnyArray result;
  AnyArray updates;
  const int64_t* indices;
  unsigned long long* votes;  ///< Of `atomicMax`'s type.
  int64_t length;
  int64_t update_count;
  int64_t strides[kRoles];
  WideDivisor lines;
  int64_t threads_each;  ///< For each line: one for each update, or a power of two that share out the targets.
  Loop<kRoles> loop;
};

__global__ void __launch_bounds__(kBlockSize) scatter_kernel(const __grid_constant__ Scattering p) {
  using Phase = Scattering::Phase;
  int64_t rank = thread_number();
  const auto line = p.loop.at(p.lines.peel(rank));
  const auto offset = [&](int role, int64_t position) { return line.offsets[role] + position * p.strides[role]; };
  const auto target_of = [&](int64_t update) {
    return resolve(p.indices[offset(Scattering::kIndices, update)], p.length);
  };
  ptx::join_chain();
  if (rank >= p.threads_each) return;
  if (p.phase != Phase::Combine) {
    const int64_t target = target_of(rank);
    if (target < 0) return;
    unsigned long long& vote = p.votes[offset(Scattering::kVotes, target)];
    if (p.phase == Phase::Clear) vote = 0;
    if (p.phase == Phase::Vote) atomicMax(&vote, uint64_t(rank));
    if (p.phase == Phase::Replace && vote == uint64_t(rank)) {
      p.result.assign(offset(Scattering::kResult, target), p.updates, offset(Scattering::kUpdates, rank));
    }
    return;
  }
  for (int64_t update = 0; update < p.update_count; ++update) {
    const int64_t target = target_of(update);
    if (target < 0 || (target & (p.threads_each - 1)) != rank) continue;
    const int64_t to = offset(Scattering::kResult, target);
    const int64_t from = offset(Scattering::kUpdates, update);
    if (is_float(p.result.dtype)) {
      p.result.set_real(to, fold(p.operation, p.result.real(to), p.updates.real(from)));
    } else {
      p.result.set_integer(to, int64_t(fold(p.operation, p.result.integer(to), p.updates.integer(from),
                                            is_signed_integer(p.result.dtype))));
    }
  }
}

Launch prepare_scatter(const Problem& problem, Workshop& workshop) {
  using Kind = ops::Scatter::Kind;
  using Operation = ops::Binary::Kind;
  using Phase = Scattering::Phase;
  constexpr int64_t kBusyThreads = 1 << 16;
  const auto [kind, axis] = *problem.op.as<ops::Scatter>();
  const Operand& result = problem.output();
  const Operand& updates = problem.input(ops::Scatter::kUpdates);
  const Nest<Scattering::kRoles> lines{result.shape.with(axis, 1),
                                       {result.strides, row_major_strides(result.shape),
                                        problem.input(ops::Scatter::kIndices).strides, updates.strides}};
  const int64_t line_count = lines.shape.count();
  const int64_t owners = std::min({ceil_div(kBusyThreads, line_count), result.shape[axis], updates.shape[axis]});
  const bool replaces = kind == Kind::Replace;
  Scattering prepared{.operation = kind == Kind::Add   ? Operation::Add
                                   : kind == Kind::Mul ? Operation::Mul
                                   : kind == Kind::Min ? Operation::Min
                                                       : Operation::Max,
                      .length = result.shape[axis],
                      .update_count = updates.shape[axis],
                      .lines = WideDivisor(line_count),
                      .threads_each = replaces ? updates.shape[axis] : int64_t(std::bit_floor(uint64_t(owners))),
                      .loop = Loop(lines.simplified())};
  for (int role = 0; role < Scattering::kRoles; ++role) prepared.strides[role] = lines.strides[role][axis];
  const std::vector<Phase> phases =
      replaces ? std::vector{Phase::Clear, Phase::Vote, Phase::Replace} : std::vector{Phase::Combine};
  const Launch copy =
      kCopyKernel.prepare({ops::Copy{result.dtype}, {problem.input(ops::Scatter::kData)}, {result}}, workshop);

  const auto run = [=, dtype = result.dtype](const Call& call) {
    copy.run(call);
    if (prepared.update_count == 0) return;
    Scattering parameters = prepared;
    parameters.result = {call.output(), dtype};
    parameters.updates = {call.inputs[ops::Scatter::kUpdates], dtype};
    parameters.indices = call.input<int64_t>(ops::Scatter::kIndices);
    parameters.votes = static_cast<unsigned long long*>(call.scratch);
    for (const Phase phase : phases) {
      parameters.phase = phase;
      launch(call.stream, scatter_kernel, thread_for_each(line_count * prepared.threads_each), parameters);
    }
  };
  return {run, replaces ? result.shape.count() * sizeof(uint64_t) : 0};
}

struct RunningSums {
  AnyArray result;
  AnyArray input;
  Walk walk;
};

__global__ void __launch_bounds__(kBlockSize) running_sum_kernel(const __grid_constant__ RunningSums p) {
  const Walk::Walker walker = p.walk.walker();
  ptx::join_chain();
  if (!walker.exists) return;
  const auto scan = [&](auto read, auto write) {
    decltype(read(0)) before = 0;
    for (int64_t start = 0; start < p.walk.length; start += p.walk.width) {
      const int64_t i = start + walker.lane;
      auto sum = i < p.walk.length ? read(walker.input + i * p.walk.input_stride) : 0;
      for (int distance = 1; distance < p.walk.width; distance *= 2) {
        const auto earlier = __shfl_up_sync(~0U, sum, distance);
        if (walker.lane >= distance) sum += earlier;
      }
      sum += before;
      if (i < p.walk.length) write(walker.output + i * p.walk.output_stride, sum);
      before = p.walk.width == 1 ? sum : __shfl_sync(~0U, sum, kWarpSize - 1);
    }
  };
  if (is_float(p.input.dtype)) {
    scan([&](int64_t at) { return p.input.real(at); }, [&](int64_t at, double sum) { p.result.set_real(at, sum); });
  } else {
    scan([&](int64_t at) { return uint64_t(p.input.integer(at)); },
         [&](int64_t at, uint64_t sum) { p.result.set_integer(at, int64_t(sum)); });
  }
}

Launch prepare_running_sums(const Problem& problem, Workshop& /*workshop*/) {
  const Walk walk(problem.input(0), problem.output(), problem.op.as<ops::CumSum>()->axis);
  return {[walk, dtype = problem.output().dtype](const Call& call) {
    launch(call.stream, running_sum_kernel, walk.launch_shape(),
           {{call.output(), dtype}, {call.inputs[0], dtype}, walk});
  }};
}

}  // namespace

const Kernel kGatherKernel{"gather", is_op<ops::Gather>, nullptr, prepare_gather};
const Kernel kScatterKernel{"scatter", is_op<ops::Scatter>, nullptr, prepare_scatter};
const Kernel kCumSumKernel{"cumsum", is_op<ops::CumSum>, nullptr, prepare_running_sums};

}  // namespace convlite::cuda
