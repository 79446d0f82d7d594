// Copies that keep the type or change between the float types, with any strides.
#include "cuda/kernels/map.cuh"
#include "cuda/kernels/table.hpp"
#include "ops/elementwise.hpp"

namespace convlite::cuda {
namespace {

template <class To>
struct Convert {
  template <class From, int kCount>
  __device__ Lanes<To, kCount> operator()(const Lanes<From, kCount>& x) const {
    return x.template as<To>();
  }
};

/// The input is dense along a row, and the output along a column.
template <class From, class To>
struct Transposition {
  const From* input;
  To* output;
  int64_t rows;
  int64_t columns;
  int64_t input_row_stride;
  int64_t output_column_stride;
  WideDivisor row_tiles;
  WideDivisor column_tiles;
  Loop<2> matrices;
};

template <int kTile, class From, class To>
__global__ void __launch_bounds__(kBlockSize) transpose_kernel(const __grid_constant__ Transposition<From, To> p) {
  constexpr int kStep = kBlockSize / kTile;
  constexpr int kPasses = kTile / kStep;
  // Rows lie an odd number of banks apart.
  __shared__ To tile[kTile][kTile + std::max<int>(1, 4 / sizeof(To))];
  ptx::release_next_kernel();
  int64_t number = blockIdx.x;
  const int64_t first_row = p.row_tiles.peel(number) * kTile;
  const int64_t first_column = p.column_tiles.peel(number) * kTile;
  const auto matrix = p.matrices.at(number);
  const int rows = int(std::min<int64_t>(p.rows - first_row, kTile));
  const int columns = int(std::min<int64_t>(p.columns - first_column, kTile));
  const int near = int(threadIdx.x % kTile);
  const int far = int(threadIdx.x / kTile);
  const From* from = p.input + matrix.offsets[1] + (first_row + far) * p.input_row_stride + first_column + near;
  To* to = p.output + matrix.offsets[0] + (first_column + far) * p.output_column_stride + first_row + near;
  ptx::await_previous_kernel();

  From values[kPasses];
#pragma unroll
  for (int i = 0; i < kPasses; ++i, from += kStep * p.input_row_stride) {
    values[i] = near < columns && far + i * kStep < rows ? *from : From{};
  }
#pragma unroll
  for (int i = 0; i < kPasses; ++i) tile[far + i * kStep][near] = To(values[i]);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kPasses; ++i, to += kStep * p.output_column_stride) {
    if (near < rows && far + i * kStep < columns) *to = tile[near][far + i * kStep];
  }
}

template <class From, class To>
Launch prepare_transposition(const Nest<2>& nest, int column_axis, Workshop& workshop) {
  constexpr int64_t kManyElements = 1 << 21;
  const int row_axis = nest.shape.rank() - 1;
  const int64_t rows = nest.shape[row_axis];
  const int64_t columns = nest.shape[column_axis];
  const auto padded = [&](int tile) { return round_up(rows, tile) * round_up(columns, tile); };
  const bool prefers_large = nest.shape.count() >= kManyElements && 2 * padded(64) < 3 * padded(32);
  const bool large = prefers_large == (workshop.choose(2) == 0);
  const int tile = large ? 64 : 32;
  const Nest<2> matrices{nest.shape.with(row_axis, 1).with(column_axis, 1), nest.strides};
  const Transposition<From, To> prepared{nullptr,
                                         nullptr,
                                         rows,
                                         columns,
                                         nest.strides[1][row_axis],
                                         nest.strides[0][column_axis],
                                         WideDivisor(ceil_div(rows, tile)),
                                         WideDivisor(ceil_div(columns, tile)),
                                         Loop(matrices.simplified())};
  const auto blocks = unsigned(prepared.row_tiles.value * prepared.column_tiles.value * prepared.matrices.count);
  const auto kernel = large ? transpose_kernel<64, From, To> : transpose_kernel<32, From, To>;
  const auto run = [=](const Call& call) {
    Transposition<From, To> parameters = prepared;
    parameters.input = call.input<From>(0);
    parameters.output = call.output<To>();
    launch(call.stream, kernel, {blocks, kBlockSize}, parameters);
  };
  return {run, 0, text("tiles of ", tile)};
}

template <class From, class To>
Launch prepare_copy(const Problem& problem, Workshop& workshop) {
  constexpr int kShortestTileSide = 9;
  const MapOperands<2> map(problem);
  const std::optional<int> axis = map.transposed_axis();
  const Shape& shape = map.nest.shape;
  if (axis && map.nest.strides[0].back() == 1 && std::min(shape[*axis], shape.back()) >= kShortestTileSide) {
    return prepare_transposition<From, To>(map.nest, *axis, workshop);
  }
  return prepare_map<To, From>(problem, Convert<To>{});
}

}  // namespace

const Kernel kCopyKernel{
    .name = "copy",
    .accepts =
        [](const Problem& problem) {
          if (problem.op.as<ops::Copy>() == nullptr) return false;
          const DType from = problem.input(0).dtype;
          const DType to = problem.output().dtype;
          if (from == to) return bit_width(from) >= 8;
          return from == DType::F32 ? is_half(to) : to == DType::F32 && (is_half(from) || from == DType::U8);
        },
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop& workshop) {
          const DType from = problem.input(0).dtype;
          const DType to = problem.output().dtype;
          if (from == to) {
            return visit_bits(to, [&]<class T>(T) { return prepare_copy<T, T>(problem, workshop); });
          }
          const auto prepare = to == DType::F16      ? prepare_copy<float, f16>
                               : to == DType::BF16   ? prepare_copy<float, bf16>
                               : from == DType::F16  ? prepare_copy<f16, float>
                               : from == DType::BF16 ? prepare_copy<bf16, float>
                                                     : prepare_copy<uint8_t, float>;
          return prepare(problem, workshop);
        },
};

}  // namespace convlite::cuda
