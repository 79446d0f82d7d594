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
  int part_depth;  ///< With several parts, the sums go to `partial`.
  int parts;
  float* partial;  ///< [part, batch, row, `partial_pitch`]
  int partial_pitch;
  Divisor column_tiles;
  Divisor row_tiles;
  Divisor tiles;
  int works;  ///< The tiles of all parts.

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

  /// As `Loop::at`, without its call for wide numbers: ptxas moves no registers between warpgroups that make calls.
  __device__ Loop<ProductNest::kRoles>::Position batch_at(int number) const {
    Loop<ProductNest::kRoles>::Position position{};
#pragma unroll 1
    for (int i = 0; i < batches.rank; ++i) {
      const auto index = uint32_t(batches.axes[i].size.narrow.peel(number));
#pragma unroll
      for (int k = 0; k < ProductNest::kRoles; ++k) position.offsets[k] += index * batches.axes[i].strides[k];
    }
    return position;
  }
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

/// Calls `visit` with both factors' `along_depth` as constants.
template <class Visit>
__device__ __forceinline__ void with_directions(const Parameters& p, Visit visit) {
  const auto with_left = [&](auto left) {
    p.right.along_depth ? visit(left, std::true_type{}) : visit(left, std::false_type{});
  };
  p.left.along_depth ? with_left(std::true_type{}) : with_left(std::false_type{});
}

/// One part of one tile's sum.
template <class Block>
struct Work {
  __device__ Work(const Parameters& p, int index)
      : part(index),
        number(p.tiles.peel(part)),
        first_column(p.column_tiles.peel(number) * Block::kColumns),
        first_row(p.row_tiles.peel(number) * Block::kRows),
        batch(p.batch_at(number)),
        box(p.box_of(number)),
        begin(part * p.part_depth),
        depth(min(p.part_depth, max(box.depth - begin, 0))) {}

  __device__ int steps() const { return ceil_div(depth, Block::kDepth); }
  __device__ int64_t left_start() const { return batch.offsets[ProductNest::kLeft] + box.offsets[0]; }
  __device__ int64_t right_start() const { return batch.offsets[ProductNest::kRight] + box.offsets[1]; }

  int part;
  int number;  ///< Of the batch.
  int first_column;
  int first_row;
  Loop<ProductNest::kRoles>::Position batch;
  Raggedness::Box box;
  int begin;
  int depth;
};

/// Loads a work's stages in order. Its threads must meet before each.
template <class Block>
class Loader {
 public:
  using Left = typename Block::Left;
  using Right = typename Block::Right;

  __device__ Loader(const Parameters& p, const Work<Block>& work, typename Left::Offsets& left,
                    typename Right::Offsets& right)
      : p_(p),
        work_(work),
        left_offsets_(left),
        right_offsets_(right),
        left_(p.left, work.left_start(), work.first_row, left),
        right_(p.right, work.right_start(), work.first_column, right) {
    locate(0);
  }

  template <bool kLeftAlongDepth, bool kRightAlongDepth>
  __device__ __forceinline__ void load(typename Block::Stage& stage, int step) const {
    left_.template load<kLeftAlongDepth>(stage.left, step, work_.depth - step * kDepth);
    right_.template load<kRightAlongDepth>(stage.right, step, work_.depth - step * kDepth);
    locate(step + 1);
  }

 private:
  static constexpr int kDepth = Block::kDepth;

  /// The depth's offsets are costly to find, so each thread finds one, a stage ahead.
  __device__ __forceinline__ void locate(int step) const {
    const int own = int(threadIdx.x % kDepth);
    const int position = step * kDepth + own;
    const auto fill = [&](const Factor& factor, int64_t (&table)[2][kDepth]) {
      constexpr int64_t kBytes = sizeof(typename Block::Element);
      table[step % 2][own] =
          position < work_.depth ? factor.depth.offset(work_.begin + position, work_.box.width) * kBytes : 0;
    };
    if (threadIdx.x % Block::kThreads < kDepth) fill(p_.left, left_offsets_.depth);
    if (threadIdx.x % Block::kThreads >= Block::kThreads - kDepth) fill(p_.right, right_offsets_.depth);
  }

  const Parameters& p_;
  const Work<Block>& work_;
  typename Left::Offsets& left_offsets_;
  typename Right::Offsets& right_offsets_;
  Left left_;
  Right right_;
};

/// `threads` is `Block::kThreads`. As a variable, it keeps the compiler from holding every lane's addresses in
/// registers across the loop.
template <class Block, class TileSums>
__device__ __forceinline__ void store_tile(const Parameters& p, const Work<Block>& work, const TileSums& tile,
                                           unsigned threads) {
  using T = typename Block::Element;
  constexpr int kRowVectors = Block::kColumns / kVectorLanes<T>;
  const int rows = min(p.left.count - work.first_row, Block::kRows);
  const int columns = min(p.right.count - work.first_column, Block::kColumns);
  if (p.is_bare && p.parts == 1) {
    const int column = int(threadIdx.x % kRowVectors) * kVectorLanes<T>;
    T* const target = static_cast<T*>(p.result) + work.batch.offsets[ProductNest::kResult] +
                      p.result_column.offset(work.first_column + column);
#pragma unroll
    for (int first = 0; first < Block::kRows; first += Block::kThreads / kRowVectors) {
      const int row = first + int(threadIdx.x / kRowVectors);
      const auto sums = Sums<T>::load(&tile[row][column]);
      const auto scaled = sums.of([&](int i) { return sums[i] * p.factor; }).template as<T>();
      ptx::store_global_if(row < rows && column < columns, target + p.result_row.offset(work.first_row + row),
                           bits_of<uint4>(scaled));
    }
    return;
  }
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < rows * kRowVectors; i += threads) {
    const int row = int(i / kRowVectors);
    const int column = int(i % kRowVectors) * kVectorLanes<T>;
    if (column >= columns) continue;
    const auto sums = Sums<T>::load(&tile[row][column]);
    if (p.parts == 1) {
      finish<T>(p, work.batch, work.first_row + row, work.first_column + column, sums);
    } else {
      sums.store(p.partial_at(work.part, work.number, work.first_row + row, work.first_column + column));
    }
  }
}

/// A thread block for each work.
template <class Block>
__global__ void __launch_bounds__(Block::kThreads, Block::kResidentBlocks)
    product_kernel(const __grid_constant__ Parameters p) {
  constexpr int kStages = Block::kStages;
  extern __shared__ __align__(1024) uint4 memory[];
  auto& shared = *reinterpret_cast<typename Block::Shared*>(memory);
  ptx::release_next_kernel();
  const Work<Block> work(p, int(blockIdx.x));
  const int steps = work.steps();
  const Loader<Block> loader(p, work, shared.left, shared.right);
  ptx::await_previous_kernel();

  Block tile;
  with_directions(p, [&](auto left_along_depth, auto right_along_depth) {
    const auto load_stage = [&](int step) {
      if (step < steps)
        loader.template load<left_along_depth.value, right_along_depth.value>(shared.stages[unsigned(step) % kStages],
                                                                              step);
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
      load_stage(step + kStages - 1);
      tile.template multiply<left_along_depth.value, right_along_depth.value>(shared.stages[unsigned(step) % kStages]);
    }
  });
  __syncthreads();
  tile.spill(shared);
  __syncthreads();
  store_tile(p, work, shared.sums, blockDim.x);
}

/// Adds the parts in order. Its tiles are single vectors.
template <class T>
__global__ void __launch_bounds__(kBlockSize, 2) join_parts_kernel(const __grid_constant__ Parameters p) {
  int number = int(thread_number());
  const int column = p.column_tiles.peel(number) * kVectorLanes<T>;
  const int row = p.row_tiles.peel(number);
  const auto batch = p.batch_at(number);
  ptx::join_chain();
  if (number >= p.batches.count) return;
  Sums<T> sums{};
#pragma unroll 8
  for (int part = 0; part < p.parts; ++part) sums.add(Sums<T>::load(p.partial_at(part, number, row, column)));
  finish<T>(p, batch, row, column, sums);
}

}  // namespace convlite::cuda::matmul
