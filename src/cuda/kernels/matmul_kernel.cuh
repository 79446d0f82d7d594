// The matrix product of two strided operands, on `mma.sync`. An index may span several axes, so that sliding windows
// are read where they lie.
#pragma once

#include "cuda/conv/split_float.cuh"
#include "cuda/kernels/lanes.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/shared.cuh"
#include "cuda/runtime/activation.cuh"
#include "ops/contraction.hpp"
#include "ops/epilogue.hpp"

namespace convlite::cuda::matmul {

/// One index that spans up to three axes of an operand.
struct Index {
  Divisor sizes[ops::Contract::kMostAxes - 1];  ///< Innermost first, in `strides` too.
  int64_t strides[ops::Contract::kMostAxes] = {};

  __device__ int64_t offset(int index) const {
    const auto inner = uint32_t(sizes[0].peel(index));
    const auto middle = uint32_t(sizes[1].peel(index));
    return inner * strides[0] + middle * strides[1] + uint32_t(index) * strides[2];
  }
};

/// An operand, whose side is the result's rows or its columns.
struct Factor {
  const void* data;
  Index side;
  Index depth;
  int count;         ///< Along the side.
  bool along_depth;  ///< The direction in which it is denser, and is kept in shared memory.
  bool vectors;      ///< In that direction.
};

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
  float factor;
  PerColumn scale;
  PerColumn bias;
  const void* residual;
  int64_t residual_row_stride;
  Access residual_columns;
  ops::Epilogue epilogue;
  Loop<ProductNest::kRoles> batches;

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

inline constexpr int kStages = 4;
inline constexpr int kStageDepthBytes = 64;
inline constexpr int kFragment = 16;

/// One factor's share of a stage. Lines are padded so that eight of them meet eight different groups of banks.
///
///     along the depth: [kSide][kDepth]      along the side: [kDepth][kSide]
template <class T, int kSide, int kThreads>
class Panel {
 public:
  static constexpr int kDepth = kStageDepthBytes / sizeof(T);
  static constexpr int kElements = kSide * (kDepth + kVectorLanes<T>);

  /// `offsets` is shared memory, which may be used after the next barrier.
  __device__ Panel(const Factor& factor, int64_t batch_offset, int first, int64_t* offsets)
      : factor_(factor),
        data_(static_cast<const T*>(factor.data) + batch_offset),
        offsets_(offsets),
        count_(factor.count - first) {
    for (int i = int(threadIdx.x); i < kSide; i += kThreads)
      offsets[i] = i < count_ ? factor.side.offset(first + i) : 0;
  }

  /// Fills a stage with the positions from `first` on, and with zeros from `end` on.
  __device__ void load(T* stage, int first, int end) const {
    if (!factor_.vectors) return load_scalars(stage, first, end);
    factor_.along_depth ? load_vectors<true>(stage, first, end) : load_vectors<false>(stage, first, end);
  }

  /// Sixteen positions of the side by 32 bytes of depth, in quarters. `mma` wants the left factor's quarters to run
  /// along the side first, and the right factor's along the depth.
  template <bool kAlongDepth, bool kIsLeft>
  __device__ void read(const T* stage, int side, int depth, uint32_t (&fragment)[4]) const {
    const auto corner = [&](int quarter) {
      return stage + position(kAlongDepth, side + (kIsLeft ? quarter % 2 : quarter / 2) * 8,
                              depth + (kIsLeft ? quarter / 2 : quarter % 2) * kLanes);
    };
    const int lane = int(threadIdx.x % kWarpSize);
    if constexpr (kAlongDepth) {
      ptx::load_matrices(fragment, ptx::shared_address(corner(lane / 8) + lane % 8 * kDepthPitch));
    } else if constexpr (sizeof(T) == 2) {
      ptx::load_transposed_matrices(fragment, ptx::shared_address(corner(lane / 8) + lane % 8 * kSidePitch));
    } else {
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter)
        fragment[quarter] = __float_as_uint(corner(quarter)[lane % 4 * kSidePitch + lane / 4]);
    }
  }

 private:
  static constexpr int kLanes = kVectorLanes<T>;
  static constexpr int kDepthPitch = kDepth + kLanes;
  static constexpr int kSidePitch = kSide + 8;
  static constexpr int kLineThreads = kThreads / kDepth;
  static_assert(kDepth * kSidePitch <= kElements);

  __device__ static int position(bool along_depth, int side, int depth) {
    return along_depth ? side * kDepthPitch + depth : depth * kSidePitch + side;
  }

  // Each thread keeps to one depth, whose offset is the costly one to find.
  template <bool kAlongDepth>
  __device__ void load_vectors(T* stage, int first, int end) const {
    constexpr int kLineVectors = kDepth / kLanes;
    constexpr int kStep = kThreads / kLineVectors;
    const int thread = int(threadIdx.x);
    const int depth = kAlongDepth ? thread % kLineVectors * kLanes : thread / kLineThreads;
    const int first_side = kAlongDepth ? thread / kLineVectors : thread % kLineThreads * kLanes;
    const int depth_left = end - first - depth;
    const T* line = data_ + factor_.depth.offset(depth_left > 0 ? first + depth : 0);
#pragma unroll
    for (int i = 0; i < kSide / kStep; ++i) {
      const int side = first_side + i * kStep;
      const int side_left = count_ - side;
      const int lanes = min(depth_left, side_left) > 0 ? min(kAlongDepth ? depth_left : side_left, kLanes) : 0;
      ptx::copy_async(ptx::shared_address(stage + position(kAlongDepth, side, depth)), line + offsets_[side],
                      lanes * int(sizeof(T)));
    }
  }

  __device__ void load_scalars(T* stage, int first, int end) const {
    constexpr int kInFlight = 8;
    const int thread = int(threadIdx.x);
    const int depth = factor_.along_depth ? thread % kDepth : thread / kLineThreads;
    const bool exists = first + depth < end;
    const T* line = data_ + factor_.depth.offset(first + depth);
#pragma unroll 1
    for (int side = factor_.along_depth ? thread / kDepth : thread % kLineThreads; side < min(kSide, count_);
         side += kInFlight * kLineThreads) {
      T values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) values[i] = exists ? line[offsets_[side + i * kLineThreads]] : T{};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        stage[position(factor_.along_depth, side + i * kLineThreads, depth)] = values[i];
    }
    static_assert(kSide % (kInFlight * kLineThreads) == 0);
  }

  const Factor& factor_;
  const T* data_;
  const int64_t* offsets_;
  int count_;
};

/// A grid of warps, each with a grid of 16 by 16 fragments of the result.
struct Tiling {
  int warps_down;
  int warps_across;
  int fragments_down;
  int fragments_across;

  constexpr int threads() const { return warps_down * warps_across * kWarpSize; }
  constexpr int rows() const { return warps_down * fragments_down * kFragment; }
  constexpr int columns() const { return warps_across * fragments_across * kFragment; }
};

/// Smallest first.
inline constexpr std::array<Tiling, 3> kTilings{{{4, 1, 1, 4}, {1, 4, 4, 2}, {2, 4, 4, 2}}};

template <class T, int kTilingNumber>
struct Tile {
  static constexpr int kThreads = kTilings[kTilingNumber].threads();
  static constexpr int kRows = kTilings[kTilingNumber].rows();
  static constexpr int kColumns = kTilings[kTilingNumber].columns();
  static constexpr int kDown = kTilings[kTilingNumber].fragments_down;
  static constexpr int kAcross = kTilings[kTilingNumber].fragments_across;
  static constexpr int kWarpsAcross = kTilings[kTilingNumber].warps_across;
  /// The small tiles serve thin matrices, where most of their fragments lie outside.
  static constexpr bool kSkipsFragments = kThreads < kBlockSize;
  static constexpr int kResidentBlocks = (sizeof(T) == 2 ? 512 : 256) / kThreads;
  using Left = Panel<T, kRows, kThreads>;
  using Right = Panel<T, kColumns, kThreads>;

  struct Shared {
    struct Stage {
      T left[Left::kElements];
      T right[Right::kElements];
    };
    union {
      Stage stages[kStages];
      float sums[kRows][kColumns + 8];
    };
    int64_t row_offsets[kRows];
    int64_t column_offsets[kColumns];
  };

  /// Adds a stage's products. `rows` and `columns` of the tile exist.
  template <bool kLeftAlongDepth, bool kRightAlongDepth>
  __device__ void multiply(const Left& left, const Right& right, const typename Shared::Stage& stage, int rows,
                           int columns) {
#pragma unroll
    for (int depth = 0; depth < Left::kDepth; depth += Left::kDepth / 2) {
      uint32_t b[kAcross][4];
      [[maybe_unused]] uint32_t b_trailing[kAcross][4];
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        right.template read<kRightAlongDepth, false>(stage.right, first_column() + j * kFragment, depth, b[j]);
        if constexpr (sizeof(T) == 4) split_floats(b[j], b_trailing[j]);
      }
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        if (kSkipsFragments && kDown > 1 && i * kFragment >= rows) break;
        uint32_t a[4];
        [[maybe_unused]] uint32_t a_trailing[4];
        left.template read<kLeftAlongDepth, true>(stage.left, first_row() + i * kFragment, depth, a);
        if constexpr (sizeof(T) == 4) split_floats(a, a_trailing);
#pragma unroll
        for (int j = 0; j < 2 * kAcross; ++j) {
          if (kSkipsFragments && kWarpsAcross == 1 && j / 2 * kFragment >= columns) break;
          const uint32_t near = b[j / 2][j % 2 * 2];
          const uint32_t far = b[j / 2][j % 2 * 2 + 1];
          if constexpr (sizeof(T) == 4) {
            float leading[4] = {};
            ptx::mma<T>(leading, a, near, far);
            ptx::mma<T>(corrections[i][j], a_trailing, near, far);
            ptx::mma<T>(corrections[i][j], a, b_trailing[j / 2][j % 2 * 2], b_trailing[j / 2][j % 2 * 2 + 1]);
#pragma unroll
            for (int k = 0; k < 4; ++k) sums[i][j][k] += leading[k];
          } else {
            ptx::mma<T>(sums[i][j], a, near, far);
          }
        }
      }
    }
  }

  __device__ void spill(Shared& shared) {
    const int lane = int(threadIdx.x % kWarpSize);
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * kAcross; ++j) {
        if constexpr (sizeof(T) == 4) add_corrections(sums[i][j], corrections[i][j]);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          float* to =
              &shared.sums[first_row() + i * kFragment + half * 8 + lane / 4][first_column() + j * 8 + lane % 4 * 2];
          *reinterpret_cast<float2*>(to) = {sums[i][j][2 * half], sums[i][j][2 * half + 1]};
        }
      }
    }
  }

  __device__ static int first_row() { return int(threadIdx.x / kWarpSize / kWarpsAcross) * kDown * kFragment; }
  __device__ static int first_column() { return int(threadIdx.x / kWarpSize % kWarpsAcross) * kAcross * kFragment; }

  float sums[kDown][2 * kAcross][4] = {};
  float corrections[kDown][2 * kAcross][4] = {};
};

template <class T, int kTilingNumber>
__global__ void __launch_bounds__(Tile<T, kTilingNumber>::kThreads, (Tile<T, kTilingNumber>::kResidentBlocks))
    product_kernel(const __grid_constant__ Parameters p) {
  using Block = Tile<T, kTilingNumber>;
  constexpr int kDepth = Block::Left::kDepth;
  extern __shared__ uint4 memory[];
  auto& shared = *reinterpret_cast<typename Block::Shared*>(memory);
  ptx::release_next_kernel();
  int number = int(blockIdx.x);
  const int first_column = p.column_tiles.peel(number) * Block::kColumns;
  const int first_row = p.row_tiles.peel(number) * Block::kRows;
  const auto batch = p.batches.at(number);
  const int rows = min(p.left.count - first_row, Block::kRows);
  const int columns = min(p.right.count - first_column, Block::kColumns);
  const int begin = int(blockIdx.y) * p.part_depth;
  const int end = begin + min(p.part_depth, p.depth - begin);
  const int steps = ceil_div(end - begin, kDepth);
  const typename Block::Left left(p.left, batch.offsets[ProductNest::kLeft], first_row, shared.row_offsets);
  const typename Block::Right right(p.right, batch.offsets[ProductNest::kRight], first_column, shared.column_offsets);
  ptx::await_previous_kernel();

  Block tile;
#pragma unroll 1
  for (int step = 1 - kStages; step < steps; ++step) {
    ptx::await_copies<kStages - 2>();
    __syncthreads();
    if (const int ahead = step + kStages - 1; ahead < steps) {
      left.load(shared.stages[ahead % kStages].left, begin + ahead * kDepth, end);
      right.load(shared.stages[ahead % kStages].right, begin + ahead * kDepth, end);
    }
    ptx::commit_copies();
    if (step < 0) continue;
    with_constant(p.left.along_depth, [&](auto left_along_depth) {
      with_constant(p.right.along_depth, [&](auto right_along_depth) {
        tile.template multiply<left_along_depth.value, right_along_depth.value>(
            left, right, shared.stages[step % kStages], rows, columns);
      });
    });
  }
  __syncthreads();
  tile.spill(shared);
  __syncthreads();

  constexpr int kRowVectors = Block::kColumns / kVectorLanes<T>;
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
