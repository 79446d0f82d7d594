// Layer, group and instance norms. `widen_norm_coefficients` has made their scales and biases float32.
#include "cuda/kernels/lines.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/shared.cuh"
#include "cuda/runtime/card.hpp"
#include "ops/norm.hpp"

namespace convlite::cuda {
namespace {

using ops::LayerNorm;

/// An optional vector along the lines, for `count` lanes that lie `spacing` apart from `position` on.
template <int kLanes>
__device__ Lanes<float, kLanes> coefficients(const float* vector, int64_t position, int spacing, int count,
                                             float absent) {
  if (vector == nullptr) return Lanes<float, kLanes>::filled(absent);
  return Access{spacing, spacing == 1 && position % 4 == 0}.load<kLanes>(vector + position, count);
}

/// Long lines are cut into parts, one for each row of blocks. One launch then measures the parts, and a second joins
/// their moments and writes.
struct Norm {
  enum class Phase : int32_t { Whole, Measure, Write };
  const void* input;
  void* output;
  const float* scale;
  const float* bias;
  float epsilon;
  bool centred;
  Phase phase;
  int64_t part_length;
  float* moments;  ///< [part, team, mean or squared deviations, lane]
  Lines<2> lines;

  __device__ float part_size(int64_t part) const {
    return float(std::min(part_length, lines.length - part * part_length));
  }
};

template <class T>
__global__ void __launch_bounds__(kBlockSize) layer_norm_kernel(const __grid_constant__ Norm p) {
  constexpr int kLanes = kVectorLanes<T>;
  using Floats = Lanes<float, kLanes>;
  ptx::release_next_kernel();
  const auto member = p.lines.member();
  const int64_t begin = blockIdx.y * p.part_length;
  const int64_t end = std::min(begin + p.part_length, p.lines.length);
  const bool reloads = end - begin > p.lines.batch_length();
  Lanes<T> batch[kBatchSteps];
  const auto for_each_step = [&](bool load, auto visit) {
    p.lines.for_each_step<false>(static_cast<const T*>(p.input), member, begin, end, load, T{}, batch, visit);
  };
  const auto moments_of = [&](int64_t part) {
    return p.moments + (part * p.lines.chunks.loop.count + member.team) * 2 * kLanes;
  };
  // Along a line every lane of a part's moments is the same, and they are all added.
  const auto for_each_part = [&](auto visit) {
    for (int part = member.rank; part < gridDim.y && member.lines > 0; part += 1 << p.lines.team_shift) {
      const Floats mean = Floats::load(moments_of(part));
      const Floats squares = Floats::load(moments_of(part) + kLanes);
#pragma unroll
      for (int i = 0; i < kLanes; ++i)
        visit(i, p.lines.along ? 1.0F / kLanes : 1, p.part_size(part), mean.values[i], squares.values[i]);
    }
  };
  const bool joins = p.phase == Norm::Phase::Write;
  const float inverse_size = 1 / (joins ? float(p.lines.length) : p.part_size(blockIdx.y));
  ptx::await_previous_kernel();

  Floats mean{};
  if (joins) {
    for_each_part(
        [&](int i, float share, float size, float part_mean, float) { mean.values[i] += share * size * part_mean; });
  } else {
    for_each_step(true, [&](const Floats& x, int64_t, int) {
#pragma unroll
      for (int i = 0; i < kLanes; ++i) mean.values[i] += x.values[i];
    });
  }
  p.lines.share_totals(mean.values, Add{});
#pragma unroll
  for (float& each : mean.values) each = p.centred ? each * inverse_size : 0;

  Floats squares{};
  if (joins) {
    for_each_part([&](int i, float share, float size, float part_mean, float part_squares) {
      const float deviation = part_mean - mean.values[i];
      squares.values[i] += share * (part_squares + size * deviation * deviation);
    });
  } else {
    for_each_step(reloads, [&](const Floats& x, int64_t start, int step) {
      const int count = p.lines.lanes_at(member, start, step);
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        const float deviation = i < count ? x.values[i] - mean.values[i] : 0;
        squares.values[i] += deviation * deviation;
      }
    });
  }
  p.lines.share_totals(squares.values, Add{});
  if (p.phase == Norm::Phase::Measure) {
    if (member.rank != 0 || member.lines == 0) return;
    mean.store(moments_of(blockIdx.y));
    return squares.store(moments_of(blockIdx.y) + kLanes);
  }

  Floats gain;
#pragma unroll
  for (int i = 0; i < kLanes; ++i) gain.values[i] = rsqrtf(squares.values[i] * inverse_size + p.epsilon);
  const int spacing = p.lines.along ? 1 << p.lines.lane_shift : 0;
  for_each_step(reloads || joins, [&](Floats x, int64_t start, int step) {
    const int count = p.lines.lanes_at(member, start, step);
    const int64_t position = p.lines.position(member, start, step);
    const Floats scale = coefficients<kLanes>(p.scale, position, spacing, count, 1);
    const Floats bias = coefficients<kLanes>(p.bias, position, spacing, count, 0);
#pragma unroll
    for (int i = 0; i < kLanes; ++i)
      x.values[i] = (x.values[i] - mean.values[i]) * gain.values[i] * scale.values[i] + bias.values[i];
    p.lines.chunks.access[1].store(static_cast<T*>(p.output) + p.lines.offset(1, member, start, step), count,
                                   x.template as<T>());
  });
}

/// Dense, aligned rows that fit in the registers of at most one warp.
struct RowNorm {
  const void* input;
  void* output;
  const float* scale;
  const float* bias;

  bool constant_coefficients;
  float epsilon;
  float mean_factor;  ///< Zero if the norm is not centred.
  float inverse_length;
  int length;
  int team_shift;  ///< A row has 2 to this power threads.
  Loop<2> rows;
};

template <class Parameters>
Parameters bound(Parameters parameters, const Call& call) {
  parameters.input = call.input(LayerNorm::kData);
  parameters.output = call.output();
  parameters.scale = call.input<float>(LayerNorm::kScale);
  parameters.bias = call.input<float>(LayerNorm::kBias);
  return parameters;
}

template <class T, int kSteps>
__global__ void __launch_bounds__(kBlockSize) row_norm_kernel(const __grid_constant__ RowNorm p) {
  constexpr int kLanes = kVectorLanes<T>;
  using Floats = Lanes<float, kLanes>;
  ptx::release_next_kernel();
  const int team = 1 << p.team_shift;
  const int64_t number = thread_number() >> p.team_shift;
  const auto row = p.rows.at(number);
  const int length = number < p.rows.count ? p.length : 0;
  const auto position = [&](int step) { return (step * team + (int(threadIdx.x) & (team - 1))) * kLanes; };
  const auto row_total = [&](const Floats& lanes) {
    float total = 0;
#pragma unroll
    for (const float each : lanes.values) total += each;
#pragma unroll
    for (int mask = 1; mask < kWarpSize; mask *= 2) {
      if (mask < team) total += __shfl_xor_sync(~0U, total, mask);
    }
    return total;
  };

  if (!p.constant_coefficients) ptx::await_previous_kernel();
  // The coefficients are wanted last, and are brought near while the kernel before is still running.
  __shared__ __align__(16) float scales[kSteps * kWarpSize * kLanes];
  __shared__ __align__(16) float biases[kSteps * kWarpSize * kLanes];
  for (int i = 4 * threadIdx.x; i < p.length; i += 4 * blockDim.x) {
    if (p.scale != nullptr) ptx::copy_common_async(ptx::shared_address(scales + i), p.scale + i);
    if (p.bias != nullptr) ptx::copy_common_async(ptx::shared_address(biases + i), p.bias + i);
  }
  ptx::commit_copies();
  ptx::await_previous_kernel();

  Lanes<T> x[kSteps];
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    x[step] = position(step) < length ? Lanes<T>::load(static_cast<const T*>(p.input) + row.offsets[0] + position(step))
                                      : Lanes<T>{};
  }
  Floats sums{};
#pragma unroll
  for (const Lanes<T>& each : x) sums.add(each.template as<float>());
  const float total = row_total(sums);
  const float mean = p.mean_factor != 0 ? total * p.mean_factor : 0;
  Floats squares{};
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const Floats values = x[step].template as<float>();
    if (position(step) < length)
      squares.add(Floats::of([&](int i) { return (values[i] - mean) * (values[i] - mean); }));
  }
  const float gain = rsqrtf(row_total(squares) * p.inverse_length + p.epsilon);
  ptx::await_copies<0>();
  __syncthreads();
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    if (position(step) >= length) return;
    const Floats values = x[step].template as<float>();
    const Floats scale = p.scale != nullptr ? Floats::load(scales + position(step)) : Floats::filled(1);
    const Floats bias = p.bias != nullptr ? Floats::load(biases + position(step)) : Floats{};
    const Floats y = Floats::of([&](int i) { return (values[i] - mean) * gain * scale[i] + bias[i]; });
    y.template as<T>().store(static_cast<T*>(p.output) + row.offsets[1] + position(step));
  }
}

constexpr int kMostRowSteps = 8;

template <class T>
Launch prepare_row_norm(const Problem& problem, const Loop<2>& rows) {
  constexpr int kUsualSteps = 4;
  const LayerNorm& op = *problem.op.as<LayerNorm>();
  const auto length = int(problem.output().shape.back());
  const int vectors = length / kVectorLanes<T>;
  const int team_shift =
      std::countr_zero(std::min<unsigned>(std::bit_ceil(unsigned(ceil_div(vectors, kUsualSteps))), kWarpSize));
  const auto kernel =
      vectors <= kUsualSteps << team_shift ? row_norm_kernel<T, kUsualSteps> : row_norm_kernel<T, kMostRowSteps>;
  const bool constant = std::all_of(problem.inputs.begin() + 1, problem.inputs.end(),
                                    [](const Operand& each) { return !each || each.constant; });
  const RowNorm prepared{
      nullptr,           nullptr, nullptr,    nullptr, constant, op.epsilon, op.centred ? 1 / float(length) : 0,
      1 / float(length), length,  team_shift, rows};
  const auto run = [=](const Call& call) {
    launch(call.stream, kernel, thread_for_each(rows.count << team_shift), bound(prepared, call));
  };
  return {run, 0, "rows"};
}

template <class T>
Launch prepare_norm(const Problem& problem, Workshop& workshop) {
  const LayerNorm& op = *problem.op.as<LayerNorm>();
  const Operand& x = problem.input(LayerNorm::kData);
  const int multiprocessors = card(workshop.place.index).multiprocessors;
  const Lines<2> lines({&x, &problem.output()}, x.shape.rank() - 1, kVectorLanes<T>, multiprocessors);
  if (lines.along && lines.is_whole(0, kVectorLanes<T>) && lines.is_whole(1, kVectorLanes<T>) &&
      lines.length <= kMostRowSteps * kWarpSize * kVectorLanes<T> && workshop.choose(2) == 0) {
    return prepare_row_norm<T>(problem, lines.chunks.loop);
  }
  const int64_t part_length = lines.part_length(lines.useful_parts(multiprocessors));
  const int64_t parts = ceil_div(lines.length, part_length);
  const Norm prepared{nullptr,
                      nullptr,
                      nullptr,
                      nullptr,
                      op.epsilon,
                      op.centred,
                      parts == 1 ? Norm::Phase::Whole : Norm::Phase::Measure,
                      part_length,
                      nullptr,
                      lines};
  const LaunchShape shape{{unsigned(lines.blocks()), unsigned(parts)}, kBlockSize};
  const auto run = [=](const Call& call) {
    Norm parameters = bound(prepared, call);
    parameters.moments = static_cast<float*>(call.scratch);
    launch(call.stream, layer_norm_kernel<T>, shape, parameters);
    if (parts == 1) return;
    parameters.phase = Norm::Phase::Write;
    launch(call.stream, layer_norm_kernel<T>, shape, parameters);
  };
  return {run, parts == 1 ? 0 : parts * lines.chunks.loop.count * 2 * kVectorLanes<T> * sizeof(float),
          text(parts, " parts")};
}

}  // namespace

const Kernel kLayerNormKernel{
    .name = "layer_norm",
    .accepts = is_float_kind_of<LayerNorm>,
    .format =
        [](const Problem&, int index) {
          return index > LayerNorm::kData ? Format{Format::RowMajor, kVectorAlignment} : Format{};
        },
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          return visit_float(problem.output().dtype, [&]<class T>(T) { return prepare_norm<T>(problem, workshop); });
        },
};

}  // namespace convlite::cuda
