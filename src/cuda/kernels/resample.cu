// Resizing by tables of positions and weights.
#include "cuda/kernels/pixels.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"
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
};

template <class T>
struct Resampling {
  Picture<T> input;
  Picture<T> output;
  Table rows;
  Table columns;
  bool constant_tables;
  PixelGrid grid;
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

template <class T>
Launch prepare_resample(const Problem& problem) {
  const Operand& x = problem.input(Resample::kImage);
  const auto table = [&](int index) { return Table{nullptr, nullptr, int(problem.input(index).shape[1])}; };
  const bool constant_tables = std::all_of(problem.inputs.begin() + Resample::kRows, problem.inputs.end(),
                                           [](const Operand& each) { return bool(each.constant); });
  const Resampling<T> prepared{Picture<T>(x),          Picture<T>(problem.output()),
                               table(Resample::kRows), table(Resample::kColumns),
                               constant_tables,        {problem.output().shape, problem.output(), kVectorLanes<T>}};
  const bool vectors = has_whole_vectors<T>(x);
  const auto kernel = prepared.rows.taps == 1 && prepared.columns.taps == 1
                          ? (vectors ? resample_kernel<T, 1, true> : resample_kernel<T, 1, false>)
                          : (vectors ? resample_kernel<T, 2, true> : resample_kernel<T, 2, false>);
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
    .accepts = is_float_kind_of<Resample>,
    .format = [](const Problem&,
                 int index) { return index >= Resample::kRows ? Format{Format::RowMajor} : kPreferChannelsLast; },
    .prepare =
        [](const Problem& problem, Workshop&) {
          return visit_float(problem.output().dtype, [&]<class T>(T) { return prepare_resample<T>(problem); });
        },
};

}  // namespace convlite::cuda
