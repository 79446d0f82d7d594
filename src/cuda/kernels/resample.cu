// Resizing by tables of positions and weights.
#include "cuda/kernels/pixels.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"
#include "cuda/runtime/card.hpp"
#include "ops/spatial.hpp"

namespace convlite::cuda {
namespace {

using ops::Resample;

struct Table {
  const int32_t* positions;
  const float* weights;
  int taps;

  struct Tap {
    int position;
    float weight;
    bool exists;
  };
  __device__ Tap at(int output, int tap) const {
    const int64_t index = int64_t(output) * taps + min(tap, taps - 1);
    return {positions[index], weights[index], tap < taps};
  }
  /// Where there are two taps.
  __device__ Tap of_two(int output, int tap) const {
    return {positions[2 * int64_t(output) + tap], weights[2 * int64_t(output) + tap], true};
  }
};

template <class T>
struct Resampling {
  Picture<T> input;
  Picture<T> output;
  Table rows;
  Table columns;
  bool constant_tables;
  int strip;  ///< The rows that one thread makes.
  PixelThreads grid;
};

/// Takes `kSide` by `kSide` taps at a time. A side of one is for tables of one tap, and copies.
template <class T, int kSide, bool kVectors>
__global__ void __launch_bounds__(kBlockSize) resample_kernel(const __grid_constant__ Resampling<T> p) {
  ptx::release_next_kernel();
  const Pixel pixel = p.grid.at(thread_number());
  if (!p.constant_tables || pixel.lanes == 0) ptx::await_previous_kernel();
  if (pixel.lanes == 0) return;
  if constexpr (kSide == 1) {
    const T* from = p.input.at(pixel, p.rows.positions[pixel.y], p.columns.positions[pixel.x]);
    ptx::await_previous_kernel();
    p.output.store(pixel, p.input.template load<kVectors>(from, pixel));
  } else {
    Lanes<float, kVectorLanes<T>> sum{};
#pragma unroll 1
    for (int row = 0; row < p.rows.taps; row += kSide) {
#pragma unroll 1
      for (int column = 0; column < p.columns.taps; column += kSide) {
        Table::Tap ys[kSide];
        Table::Tap xs[kSide];
#pragma unroll
        for (int i = 0; i < kSide; ++i) {
          ys[i] = p.rows.at(pixel.y, row + i);
          xs[i] = p.columns.at(pixel.x, column + i);
        }
        ptx::await_previous_kernel();
#pragma unroll
        for (int i = 0; i < kSide * kSide; ++i) {
          const Table::Tap& y = ys[i / kSide];
          const Table::Tap& x = xs[i % kSide];
          // A missing tap repeats the last, so that no branch separates the loads.
          const Lanes<T> tap = p.input.template load<kVectors>(p.input.at(pixel, y.position, x.position), pixel);
          if (y.exists && x.exists) sum.add(tap.template as<float>(), y.weight * x.weight);
        }
      }
    }
    ptx::await_previous_kernel();  // Tables may have no taps.
    p.output.store(pixel, sum.template as<T>());
  }
}

/// Two taps on each axis. A thread goes down a strip of rows, and keeps the two source rows that it blended last.
template <class T, bool kVectors>
__global__ void __launch_bounds__(kBlockSize) linear_kernel(const __grid_constant__ Resampling<T> p) {
  using Floats = Lanes<float, kVectorLanes<T>>;
  const auto mix = [](const Floats& a, float share_a, const Floats& b, float share_b) {
    return Floats::of([&](int i) { return a[i] * share_a + b[i] * share_b; });
  };
  ptx::release_next_kernel();
  Pixel pixel = p.grid.at(thread_number());
  if (!p.constant_tables || pixel.lanes == 0) ptx::await_previous_kernel();
  if (pixel.lanes == 0) return;
  const Table::Tap left = p.columns.of_two(pixel.x, 0);
  const Table::Tap right = p.columns.of_two(pixel.x, 1);
  const T* const sources[] = {p.input.at(pixel, 0, left.position), p.input.at(pixel, 0, right.position)};
  const auto load = [&](int row, int side) {
    return p.input.template load<kVectors>(sources[side] + uint32_t(row) * p.input.row_stride, pixel);
  };
  const auto blend = [&](const Lanes<T>& a, const Lanes<T>& b) {
    return mix(a.template as<float>(), left.weight, b.template as<float>(), right.weight);
  };
  const int first = pixel.y * p.strip;
  const int end = min(first + p.strip, p.output.height);
  T* target = p.output.at(pixel, first, pixel.x);
  Floats above{};
  Floats below{};
  int2 held{-1, -1};
#pragma unroll 1
  for (int y = first; y < end; ++y, target += p.output.row_stride) {
    const Table::Tap upper = p.rows.of_two(y, 0);
    const Table::Tap lower = p.rows.of_two(y, 1);
    if (y == first) ptx::await_previous_kernel();
    if (upper.position != held.x || lower.position != held.y) {
      const Lanes<T> fresh[] = {load(lower.position, 0), load(lower.position, 1)};
      above = upper.position == held.y ? below : blend(load(upper.position, 0), load(upper.position, 1));
      below = blend(fresh[0], fresh[1]);
      held = {upper.position, lower.position};
    }
    p.output.channels.store(target, pixel.lanes, mix(above, upper.weight, below, lower.weight).template as<T>());
  }
}

/// As long as leaves the card full.
int strip_for(int64_t threads, Workshop& workshop) {
  constexpr int kLongestStrip = 8;
  constexpr int64_t kResidentThreads = 2048;
  const int64_t waves = threads / (card(workshop.place.index).multiprocessors * kResidentThreads);
  return workshop.choose(2) == 0 ? int(std::clamp<int64_t>(waves, 1, kLongestStrip)) : kLongestStrip;
}

template <class T>
Launch prepare_resample(const Problem& problem, Workshop& workshop) {
  const Operand& x = problem.input(Resample::kImage);
  const Operand& y = problem.output();
  const auto table = [&](int index) { return Table{nullptr, nullptr, int(problem.input(index).shape[1])}; };
  const Table rows = table(Resample::kRows);
  const Table columns = table(Resample::kColumns);
  const auto has_taps = [&](int taps) { return rows.taps == taps && columns.taps == taps; };
  const bool constant_tables = std::all_of(problem.inputs.begin() + Resample::kRows, problem.inputs.end(),
                                           [](const Operand& each) { return bool(each.constant); });
  const int strip = has_taps(2) ? strip_for(y.shape.count() / kVectorLanes<T>, workshop) : 1;
  const Resampling<T> prepared{Picture<T>(x),
                               Picture<T>(y),
                               rows,
                               columns,
                               constant_tables,
                               strip,
                               {y.shape.with(2, ceil_div(y.shape[2], strip)), y, kVectorLanes<T>}};
  const bool vectors = has_whole_vectors<T>(x);
  auto kernel = vectors ? resample_kernel<T, 1, true> : resample_kernel<T, 1, false>;
  if constexpr (!std::is_integral_v<T>) {
    if (!has_taps(1)) kernel = vectors ? resample_kernel<T, 2, true> : resample_kernel<T, 2, false>;
    if (has_taps(2)) kernel = vectors ? linear_kernel<T, true> : linear_kernel<T, false>;
  }
  const auto run = [=](const Call& call) {
    Resampling<T> parameters = prepared;
    parameters.input.data = static_cast<T*>(call.inputs[Resample::kImage]);
    parameters.output.data = call.output<T>();
    parameters.rows.positions = call.input<int32_t>(Resample::kRows);
    parameters.rows.weights = call.input<float>(Resample::kRowWeights);
    parameters.columns.positions = call.input<int32_t>(Resample::kColumns);
    parameters.columns.weights = call.input<float>(Resample::kColumnWeights);
    launch(call.stream, kernel, thread_for_each(prepared.grid.count()), parameters);
  };
  return {run, 0, vectors ? "vectors" : "scalars"};
}

}  // namespace

const Kernel kResampleKernel{
    .name = "resample",
    .accepts = [](const Problem& problem) { return is_op<Resample>(problem) && problem.output().dtype != DType::F64; },
    .format = [](const Problem&,
                 int index) { return index >= Resample::kRows ? Format{Format::RowMajor} : kPreferChannelsLast; },
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          const DType dtype = problem.output().dtype;
          const auto prepare = [&]<class T>(T) { return prepare_resample<T>(problem, workshop); };
          return is_float(dtype) ? visit_float(dtype, prepare) : prepare(uint8_t{});
        },
};

}  // namespace convlite::cuda
