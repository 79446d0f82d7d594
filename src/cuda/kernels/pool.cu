// Max and average pooling.
#include "cuda/kernels/pixels.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/math.cuh"
#include "ops/spatial.hpp"

namespace convlite::cuda {
namespace {

struct PoolAxis {
  PoolAxis(const ops::WindowAxis& axis, int64_t input, ops::Pool::Kind kind)
      : size(int(axis.size)),
        stride(int(axis.stride)),
        pad(int(axis.pad_begin)),
        dilation(axis.dilation),
        counted_end(int(input + axis.pad_end)),
        counts_padding(kind == ops::Pool::Kind::AverageWithPadding) {}

  /// The taps of one window that lie inside the input.
  struct Taps {
    int first;  ///< A position in the input.
    int count;
    int divisor;
  };
  __device__ Taps taps(int output, int input_size) const {
    const int origin = output * stride - pad;
    const auto taps_before = [&](int end) {
      return min(size, dilation.quotient(max(end - origin, 0) + dilation.value - 1));
    };
    const int skipped = taps_before(0);
    const int count = taps_before(input_size) - skipped;
    return {origin + skipped * dilation.value, count, counts_padding ? taps_before(counted_end) : count};
  }

  int size;
  int stride;
  int pad;
  Divisor dilation;
  int counted_end;
  bool counts_padding;
};

template <class T>
struct Pooling {
  Picture<T> input;
  Picture<T> output;
  PoolAxis y;
  PoolAxis x;
  PixelThreads grid;
  Divisor input_width;
  Divisor output_width;
};

template <class T>
__device__ T lowest() {
  if constexpr (std::is_integral_v<T>) {
    return std::numeric_limits<T>::lowest();
  } else {
    return T(-INFINITY);
  }
}

template <class T>
struct Largest {
  Lanes<T> total = Lanes<T>::filled(lowest<T>());

  /// A tap that is read twice changes nothing.
  static constexpr bool kMayRepeat = true;

  __device__ void add(const Lanes<T>& lanes) {
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int i = 0; i < 4; ++i) total.values[i] = ptx::max_or_nan(total.values[i], lanes.values[i]);
    } else if constexpr (sizeof(T) == 1) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        total.values[i] = std::is_signed_v<T> ? __vmaxs4(total.values[i], lanes.values[i])
                                              : __vmaxu4(total.values[i], lanes.values[i]);
      }
    } else {
      using Pair = std::conditional_t<std::is_same_v<T, f16>, __half2, __nv_bfloat162>;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        total.values[i] =
            bits_of<uint32_t>(__hmax2_nan(bits_of<Pair>(total.values[i]), bits_of<Pair>(lanes.values[i])));
    }
  }
  __device__ Lanes<T> result(float /*count*/) const { return total; }
};

template <class T>
struct Average {
  Lanes<float, kVectorLanes<T>> total = {};

  static constexpr bool kMayRepeat = false;

  __device__ void add(const Lanes<T>& lanes) { total.add(lanes.template as<float>()); }
  __device__ Lanes<T> result(float count) {
    const float scale = 1 / count;
#pragma unroll
    for (float& each : total.values) each *= scale;
    return total.template as<T>();
  }
};

/// Walks each window in patches whose loads are all in flight at once.
template <class T, class Total, bool kVectors, int kPatchRows, int kPatchColumns>
__global__ void __launch_bounds__(kBlockSize) pool_kernel(const __grid_constant__ Pooling<T> p) {
  ptx::release_next_kernel();
  const Pixel pixel = p.grid.at(thread_number());
  const PoolAxis::Taps rows = p.y.taps(pixel.y, p.input.height);
  const PoolAxis::Taps columns = p.x.taps(pixel.x, p.input.width);
  const T* corner = p.input.at(pixel, rows.first, columns.first);
  const int64_t row_step = p.input.row_stride * p.y.dilation.value;
  const int64_t column_step = p.input.column_stride * p.x.dilation.value;
  ptx::await_previous_kernel();
  if (pixel.lanes == 0) return;

  Total total;
#pragma unroll 1
  for (int row = 0; row < rows.count; row += kPatchRows) {
#pragma unroll 1
    for (int column = 0; column < columns.count; column += kPatchColumns) {
      // Taps past the window's end repeat its last, so that no branch separates the loads.
      Lanes<T> patch[kPatchRows][kPatchColumns];
#pragma unroll
      for (int down = 0; down < kPatchRows; ++down) {
        const T* line = corner + uint32_t(min(row + down, rows.count - 1)) * row_step;
#pragma unroll
        for (int across = 0; across < kPatchColumns; ++across) {
          patch[down][across] = p.input.template load<kVectors>(
              line + uint32_t(min(column + across, columns.count - 1)) * column_step, pixel);
        }
      }
#pragma unroll
      for (int i = 0; i < kPatchRows * kPatchColumns; ++i) {
        const int down = i / kPatchColumns;
        const int across = i % kPatchColumns;
        if (Total::kMayRepeat || (row + down < rows.count && column + across < columns.count))
          total.add(patch[down][across]);
      }
    }
  }
  p.output.store(pixel, total.result(float(rows.divisor) * float(columns.divisor)));
}

template <class T, class Total>
auto kernel_for(const ops::Window& window, bool vectors) {
  if (!vectors) return pool_kernel<T, Total, false, 1, 1>;
  return std::max(window.y.size, window.x.size) <= 2 ? pool_kernel<T, Total, true, 2, 2>
                                                     : pool_kernel<T, Total, true, 3, 3>;
}

constexpr int kPlaneThreads = 512;

/// Large windows on small pictures. A block holds one vector of channels of a whole picture in shared memory, and takes
/// the maximum along rows and then down columns.
template <class T>
__global__ void __launch_bounds__(kPlaneThreads) separable_max_kernel(const __grid_constant__ Pooling<T> p) {
  extern __shared__ uint4 shared[];
  T* const picture = reinterpret_cast<T*>(shared);
  T* const row_maxima = reinterpret_cast<T*>(shared + p.input.height * p.input.width);
  Pixel pixel = p.grid.at(blockIdx.x);
  const auto for_each = [](int height, const Divisor& width, auto visit) {
#pragma unroll 1
    for (int i = int(threadIdx.x); i < height * width.value; i += kPlaneThreads) {
      int y = i;
      const int x = width.peel(y);
      visit(i, y, x);
    }
  };
  const auto largest = [](const T* line, const PoolAxis& axis, const PoolAxis::Taps& taps, int step) {
    constexpr int kInFlight = 5;
    Largest<T> total;
#pragma unroll 1
    for (int i = 0; i < taps.count; i += kInFlight) {
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        total.add(Lanes<T>::load(line + (taps.first + min(i + k, taps.count - 1) * axis.dilation.value) * step *
                                            kVectorLanes<T>));
      }
    }
    return total.total;
  };
  ptx::join_chain();

  for_each(p.input.height, p.input_width,
           [&](int i, int y, int x) { Lanes<T>::load(p.input.at(pixel, y, x)).store(picture + i * kVectorLanes<T>); });
  __syncthreads();
  for_each(p.input.height, p.output_width, [&](int i, int y, int x) {
    largest(picture + y * p.input.width * kVectorLanes<T>, p.x, p.x.taps(x, p.input.width), 1)
        .store(row_maxima + i * kVectorLanes<T>);
  });
  __syncthreads();
  for_each(p.output.height, p.output_width, [&](int /*i*/, int y, int x) {
    pixel.y = y;
    pixel.x = x;
    p.output.store(pixel, largest(row_maxima + x * kVectorLanes<T>, p.y, p.y.taps(y, p.input.height), p.output.width));
  });
}

template <class T>
Launch prepare_pool(const Problem& problem, Workshop& workshop) {
  constexpr int kSmallWindow = 9;
  constexpr int64_t kMostSharedBytes = 96 << 10;
  const ops::Pool& op = *problem.op.as<ops::Pool>();
  const Operand& x = problem.input(0);
  const Shape& shape = problem.output().shape;
  const bool is_max = op.kind == ops::Pool::Kind::Max;
  Pooling<T> prepared{Picture<T>(x),
                      Picture<T>(problem.output()),
                      {op.window.y, x.shape[2], op.kind},
                      {op.window.x, x.shape[3], op.kind},
                      {shape, x, kVectorLanes<T>},
                      Divisor(std::max<int64_t>(x.shape[3], 1)),
                      Divisor(shape[3])};
  const bool vectors = has_whole_vectors<T>(x);
  auto kernel = kernel_for<T, Largest<T>>(op.window, vectors);
  if constexpr (!std::is_integral_v<T>) {
    if (!is_max) kernel = kernel_for<T, Average<T>>(op.window, vectors);
  }
  LaunchShape launch_shape = thread_for_each(prepared.grid.count());

  const int64_t plane_bytes = x.shape[2] * (x.shape[3] + shape[3]) * int64_t(sizeof(uint4));
  const bool separable = is_max && vectors && op.window.taps() > kSmallWindow && plane_bytes <= kMostSharedBytes &&
                         shape[2] * shape[3] <= kMostSharedBytes && workshop.choose(2) == 0;
  if (separable) {
    kernel = separable_max_kernel<T>;
    allow_shared_memory(reinterpret_cast<const void*>(kernel), workshop.place);
    prepared.grid = {shape.with(2, 1).with(3, 1), x, kVectorLanes<T>};
    launch_shape = {unsigned(prepared.grid.count()), kPlaneThreads, int(plane_bytes)};
  }
  const auto run = [=](const Call& call) {
    Pooling<T> parameters = prepared;
    parameters.input.data = static_cast<T*>(call.inputs[0]);
    parameters.output.data = call.output<T>();
    launch(call.stream, kernel, launch_shape, parameters);
  };
  return {run, 0, separable ? "separable" : vectors ? "vectors" : "scalars"};
}

}  // namespace

const Kernel kPoolKernel{
    .name = "pool",
    .accepts = [](const Problem& problem) { return is_op<ops::Pool>(problem) && problem.output().dtype != DType::F64; },
    .format = [](const Problem&, int) { return kPreferChannelsLast; },
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          const DType dtype = problem.output().dtype;
          const auto prepare = [&]<class T>(T) { return prepare_pool<T>(problem, workshop); };
          return dtype == DType::U8   ? prepare(uint8_t{})
                 : dtype == DType::I8 ? prepare(int8_t{})
                                      : visit_float(dtype, prepare);
        },
};

}  // namespace convlite::cuda
