// The matrix product of two strided operands. An index may span several axes, so that sliding windows
// are read where they lie.
#pragma once

#include "cuda/kernels/matmul_tiles.cuh"
#include "cuda/kernels/ragged_product.hpp"
#include "cuda/ptx/chain.cuh"
#include "cuda/runtime/activation.cuh"
#include "ops/epilogue.hpp"

namespace convlite::cuda::matmul {

/// An optional vector with one float for each column.
struct PerColumn {
  const void* data = nullptr;
  DType dtype = DType::F32;
  int64_t stride = 0;

  __device__ float at(int column, float absent) const {
    return data != nullptr ? load_float(data, dtype, column * stride) : absent;
  }
};

struct Parameters {
  Factor left;
  Factor right;
  int depth;
  int part_depth;  ///< Block row y sums from y times this. With several parts, the sums go to `partial`.
  int parts;
  float* partial;  ///< [part, batch, row, `partial_pitch`]
  int partial_pitch;
  Divisor column_tiles;
  Divisor row_tiles;

  void* result;
  Index result_row;
  Index result_column;
  bool result_vectors;
  bool result_is_float;
  bool is_bare;  ///< The sums are only multiplied by `factor`, and stored as whole vectors of the factors' type.
  float factor;
  PerColumn scale;
  PerColumn bias;
  const void* residual;
  int64_t residual_row_stride;
  Access residual_columns;
  ops::Epilogue epilogue;
  Loop<ProductNest::kRoles> batches;
  const Raggedness::Box* boxes;  ///< Null unless it is ragged. Their offsets are in the left and the right factor.
  Divisor box_count;

  /// The part of the depth that a batch sums over.
  __device__ Raggedness::Box box_of(int batch) const {
    return boxes != nullptr ? boxes[box_count.peel(batch)] : Raggedness::Box{{}, left.depth.sizes[1], depth};
  }
  __device__ float* partial_at(int part, int64_t batch, int row, int column) const {
    return partial + ((part * batches.count + batch) * left.count + row) * partial_pitch + column;
  }
};

template <class T>
using Sums = Lanes<float, kVectorLanes<T>>;

/// Applies the epilogue to a vector of sums, and stores those that exist.
template <class T>
__device__ void finish(const Parameters& p, const Loop<ProductNest::kRoles>::Position& batch, int row, int column,
                       Sums<T> sums) {
  constexpr int kLanes = kVectorLanes<T>;
  const int count = p.right.count - column;
  sums = sums.of([&](int i) { return sums[i] * p.factor; });
  if (p.scale.data != nullptr || p.bias.data != nullptr) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if (i < count) sums.values[i] = sums.values[i] * p.scale.at(column + i, 1) + p.bias.at(column + i, 0);
    }
  }
  activate(p.epilogue.activation, sums.values);
  if (p.residual != nullptr) {
    const int64_t offset =
        batch.offsets[ProductNest::kAddend] + row * p.residual_row_stride + column * p.residual_columns.stride;
    sums.add(p.residual_columns.load<kLanes>(static_cast<const T*>(p.residual) + offset, count).template as<float>());
  }
  activate(p.epilogue.after_residual, sums.values);
  const auto store = [&]<class Result>(Result* result) {
    Result* line = result + batch.offsets[ProductNest::kResult] + p.result_row.offset(row);
    if (p.result_vectors && count >= kLanes)
      return sums.template as<Result>().store(line + p.result_column.offset(column));
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if (i < count) line[p.result_column.offset(column + i)] = Result(sums[i]);
    }
  };
  sizeof(T) == 4 || p.result_is_float ? store(static_cast<float*>(p.result)) : store(static_cast<T*>(p.result));
}

template <class Visit>
__device__ __forceinline__ void with_constant(bool flag, Visit visit) {
  flag ? visit(std::true_type{}) : visit(std::false_type{});
}

template <class Block>
__global__ void __launch_bounds__(Block::kThreads, Block::kResidentBlocks)
    product_kernel(const __grid_constant__ Parameters p) {
  using T = typename Block::Element;
  constexpr int kStages = Block::kStages;
  constexpr int kDepth = Block::kDepth;
  extern __shared__ __align__(1024) uint4 memory[];
  auto& shared = *reinterpret_cast<typename Block::Shared*>(memory);
  ptx::release_next_kernel();
  int number = int(blockIdx.x);
  const int first_column = p.column_tiles.peel(number) * Block::kColumns;
  const int first_row = p.row_tiles.peel(number) * Block::kRows;
  const auto batch = p.batches.at(number);
  const int rows = min(p.left.count - first_row, Block::kRows);
  const int columns = min(p.right.count - first_column, Block::kColumns);
  const int begin = int(blockIdx.y) * p.part_depth;
  const Raggedness::Box box = p.box_of(number);
  const int depth = min(p.part_depth, max(box.depth - begin, 0));
  const int steps = ceil_div(depth, kDepth);
  const typename Block::Left left(p.left, batch.offsets[ProductNest::kLeft] + box.offsets[0], first_row, shared.left);
  const typename Block::Right right(p.right, batch.offsets[ProductNest::kRight] + box.offsets[1], first_column,
                                    shared.right);
  // The depth's offsets are costly to find, so each thread finds one, a stage ahead.
  const auto locate_stage = [&](int stage) {
    const int own = int(threadIdx.x % kDepth);
    const int position = stage * kDepth + own;
    const auto locate = [&](const Factor& factor, int64_t (&table)[2][kDepth]) {
      table[stage % 2][own] =
          position < depth ? factor.depth.offset(begin + position, box.width) * int64_t(sizeof(T)) : 0;
    };
    if (threadIdx.x < kDepth) locate(p.left, shared.left.depth);
    if (threadIdx.x >= Block::kThreads - kDepth) locate(p.right, shared.right.depth);
  };
  locate_stage(0);
  ptx::await_previous_kernel();

  Block tile;
  with_constant(p.left.along_depth, [&](auto left_along_depth) {
    with_constant(p.right.along_depth, [&](auto right_along_depth) {
      const auto load_stage = [&](int number) {
        if (number < steps) {
          auto& stage = shared.stages[unsigned(number) % kStages];
          left.template load<left_along_depth.value>(stage.left, number, depth - number * kDepth);
          right.template load<right_along_depth.value>(stage.right, number, depth - number * kDepth);
          locate_stage(number + 1);
        }
        ptx::commit_copies();
      };
#pragma unroll 1
      for (int step = 0; step < kStages - 1; ++step) {
        __syncthreads();
        load_stage(step);
      }
#pragma unroll 1
      for (int step = 0; step < steps; ++step) {
        ptx::await_copies<kStages - 2>();
        __syncthreads();
        tile.template multiply<left_along_depth.value, right_along_depth.value>(
            left, right, shared.stages[unsigned(step) % kStages], shared, [&] { load_stage(step + kStages - 1); });
      }
    });
  });
  __syncthreads();
  tile.spill(shared);
  __syncthreads();

  constexpr int kRowVectors = Block::kColumns / kVectorLanes<T>;
  if (p.is_bare && p.parts == 1) {
    const int column = int(threadIdx.x % kRowVectors) * kVectorLanes<T>;
    T* const target =
        static_cast<T*>(p.result) + batch.offsets[ProductNest::kResult] + p.result_column.offset(first_column + column);
#pragma unroll
    for (int first = 0; first < Block::kRows; first += Block::kThreads / kRowVectors) {
      const int row = first + int(threadIdx.x / kRowVectors);
      const auto sums = Sums<T>::load(&shared.sums[row][column]);
      const auto scaled = sums.of([&](int i) { return sums[i] * p.factor; }).template as<T>();
      ptx::store_global_if(row < rows && column < columns, target + p.result_row.offset(first_row + row),
                           bits_of<uint4>(scaled));
    }
    return;
  }
  // Stepping by `blockDim` keeps the compiler from holding every lane's addresses in registers across the loop.
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < rows * kRowVectors; i += blockDim.x) {
    const int row = int(i / kRowVectors);
    const int column = int(i % kRowVectors) * kVectorLanes<T>;
    if (column >= columns) continue;
    const auto sums = Sums<T>::load(&shared.sums[row][column]);
    if (p.parts == 1) {
      finish<T>(p, batch, first_row + row, first_column + column, sums);
    } else {
      sums.store(p.partial_at(int(blockIdx.y), number, first_row + row, first_column + column));
    }
  }
}

/// Adds the parts in order. Its tiles are single vectors.
template <class T>
__global__ void __launch_bounds__(kBlockSize, 2) join_parts_kernel(const __grid_constant__ Parameters p) {
  int number = int(thread_number());
  const int column = p.column_tiles.peel(number) * kVectorLanes<T>;
  const int row = p.row_tiles.peel(number);
  const auto batch = p.batches.at(number);
  ptx::join_chain();
  if (number >= p.batches.count) return;
  Sums<T> sums{};
#pragma unroll 8
  for (int part = 0; part < p.parts; ++part) sums.add(Sums<T>::load(p.partial_at(part, number, row, column)));
  finish<T>(p, batch, row, column, sums);
}

}  // namespace convlite::cuda::matmul
