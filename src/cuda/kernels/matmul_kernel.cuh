// The matrix product of two strided operands, on `mma.sync`. An index may span several axes, so that sliding windows
// are read where they lie.
#pragma once

#include "cuda/conv/split_float.cuh"
#include "cuda/kernels/lanes.cuh"
#include "cuda/kernels/ragged_product.hpp"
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

  __device__ int64_t offset(int index) const { return offset(index, sizes[1]); }
  __device__ int64_t offset(int index, const Divisor& middle_size) const {
    const auto inner = uint32_t(sizes[0].peel(index));
    const auto middle = uint32_t(middle_size.peel(index));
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

inline constexpr int kStages = 4;
inline constexpr int kFragment = 16;

/// One factor's share of a stage. Lines are padded so that eight of them meet eight different groups of banks.
///
///     along the depth: [kSide][kDepth]      along the side: [kDepth][kSide]
template <class T, int kSide, int kDepth, int kThreads>
class Panel {
 public:
  static constexpr int kElements = std::max(kSide * (kDepth + kVectorLanes<T>), kDepth*(kSide + 8));

  /// Where each position lies in the factor, in bytes. Stages take turns with the two tables of the depth.
  struct Offsets {
    int64_t side[kSide];
    int64_t depth[2][kDepth];
  };

  /// The panel may be loaded after the next barrier.
  __device__ Panel(const Factor& factor, int64_t batch_offset, int first, Offsets& offsets)
      : factor_(factor),
        data_(static_cast<const char*>(factor.data) + batch_offset * kBytes),
        offsets_(offsets),
        count_(factor.count - first) {
    if (const int i = int(threadIdx.x); i < kSide)
      offsets.side[i] = i < count_ ? factor.side.offset(first + i) * kBytes : 0;
  }

  /// Fills stage `number`, with zeros past `depth` positions.
  template <bool kAlongDepth>
  __device__ __forceinline__ void load(T* stage, int number, int depth) const {
    const Direction side{offsets_.side, count_};
    const Direction down{offsets_.depth[number % 2], depth};
    constexpr int kLines = kAlongDepth ? kSide : kDepth;
    constexpr int kPitch = kAlongDepth ? kDepthPitch : kSidePitch;
    factor_.vectors ? load_vectors<kLines, kPitch>(stage, kAlongDepth ? side : down, kAlongDepth ? down : side)
                    : load_scalars<kLines, kPitch>(stage, kAlongDepth ? side : down, kAlongDepth ? down : side);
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
  static constexpr int64_t kBytes = sizeof(T);
  static_assert(kSide <= kThreads);

  struct Direction {
    const int64_t* offsets;
    int count;
  };

  __device__ static int position(bool along_depth, int side, int depth) {
    return along_depth ? side * kDepthPitch + depth : depth * kSidePitch + side;
  }

  template <int kLines, int kPitch>
  __device__ __forceinline__ void load_vectors(T* stage, Direction lines, Direction inner) const {
    constexpr int kLineThreads = kSide * kDepth / kLines / kLanes;
    constexpr int kStep = kThreads / kLineThreads;
    const int first_line = int(threadIdx.x / kLineThreads);
    const int own = int(threadIdx.x % kLineThreads) * kLanes;
    const int bytes = max(min(inner.count - own, kLanes), 0) * int(kBytes);
    const char* const source = data_ + inner.offsets[own];
    const uint32_t target = ptx::shared_address(stage + first_line * kPitch + own);
    int64_t offsets[kLines / kStep];
#pragma unroll
    for (int i = 0; i < kLines / kStep; ++i) offsets[i] = lines.offsets[first_line + i * kStep];
#pragma unroll
    for (int i = 0; i < kLines / kStep; ++i) {
      ptx::copy_async(target + i * kStep * kPitch * int(kBytes), source + offsets[i],
                      i * kStep < lines.count - first_line ? bytes : 0);
    }
  }

  template <int kLines, int kPitch>
  __device__ __forceinline__ void load_scalars(T* stage, Direction lines, Direction inner) const {
    constexpr int kInFlight = 8;
    constexpr int kLineThreads = kSide * kDepth / kLines;
    constexpr int kStep = kThreads / kLineThreads;
    static_assert(kLines % (kInFlight * kStep) == 0);
    const int own = int(threadIdx.x % kLineThreads);
    const int count = own < inner.count ? lines.count : 0;
    const char* const source = data_ + inner.offsets[own];
#pragma unroll 1
    for (int first = int(threadIdx.x / kLineThreads); first < kLines; first += kInFlight * kStep) {
      T values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int line = first + i * kStep;
        values[i] = line < count ? *reinterpret_cast<const T*>(source + lines.offsets[line]) : T{};
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) stage[(first + i * kStep) * kPitch + own] = values[i];
    }
  }

  const Factor& factor_;
  const char* data_;
  const Offsets& offsets_;
  int count_;
};

/// A grid of warps, each with a grid of 16 by 16 fragments of the result.
struct Tiling {
  int warps_down;
  int warps_across;
  int fragments_down;
  int fragments_across;
  int stage_depth_bytes;

  constexpr int threads() const { return warps_down * warps_across * kWarpSize; }
  constexpr int rows() const { return warps_down * fragments_down * kFragment; }
  constexpr int columns() const { return warps_across * fragments_across * kFragment; }
};

inline constexpr std::array<Tiling, 4> kTilings{
    {{2, 2, 2, 2, 128}, {1, 4, 2, 2, 128}, {4, 1, 2, 2, 128}, {2, 4, 4, 2, 64}}};

template <class T, int kTilingNumber>
struct Tile {
  static constexpr int kThreads = kTilings[kTilingNumber].threads();
  static constexpr int kRows = kTilings[kTilingNumber].rows();
  static constexpr int kColumns = kTilings[kTilingNumber].columns();
  static constexpr int kDown = kTilings[kTilingNumber].fragments_down;
  static constexpr int kAcross = kTilings[kTilingNumber].fragments_across;
  static constexpr int kWarpsAcross = kTilings[kTilingNumber].warps_across;
  static constexpr int kDepth = kTilings[kTilingNumber].stage_depth_bytes / sizeof(T);
  /// Thin matrices leave half of a thin tile empty, and in float32 the products are what takes the time.
  static constexpr bool kSkipsRows = sizeof(T) == 4 && kRows < kColumns;
  static constexpr bool kSkipsColumns = sizeof(T) == 4 && kColumns < kRows;
  static constexpr int kResidentBlocks = (sizeof(T) == 2 || kThreads < kBlockSize ? 512 : 256) / kThreads;
  using Left = Panel<T, kRows, kDepth, kThreads>;
  using Right = Panel<T, kColumns, kDepth, kThreads>;

  struct Shared {
    struct Stage {
      T left[Left::kElements];
      T right[Right::kElements];
    };
    typename Left::Offsets left;
    typename Right::Offsets right;
    union {
      Stage stages[kStages];
      float sums[kRows][kColumns + 8];
    };

    /// A short sum never reaches the later stages.
    static constexpr int bytes(int steps) {
      return int(sizeof left + sizeof right + std::max(std::min(steps, kStages) * sizeof(Stage), sizeof sums));
    }
  };

  /// Adds a stage's products. `rows` and `columns` of the tile exist.
  template <bool kLeftAlongDepth, bool kRightAlongDepth>
  __device__ __forceinline__ void multiply(const Left& left, const Right& right, const typename Shared::Stage& stage,
                                           int rows, int columns) {
    if ((kSkipsRows && rows <= kFragment) || (kSkipsColumns && columns <= kFragment)) {
      multiply_fragments<kLeftAlongDepth, kRightAlongDepth, kSkipsRows ? 1 : kDown, kSkipsColumns ? 1 : kAcross>(
          left, right, stage);
    } else {
      multiply_fragments<kLeftAlongDepth, kRightAlongDepth, kDown, kAcross>(left, right, stage);
    }
  }

  template <bool kLeftAlongDepth, bool kRightAlongDepth, int kRowFragments, int kColumnFragments>
  __device__ __forceinline__ void multiply_fragments(const Left& left, const Right& right,
                                                     const typename Shared::Stage& stage) {
#pragma unroll
    for (int depth = 0; depth < kDepth; depth += 2 * kVectorLanes<T>) {
      uint32_t b[kColumnFragments][4];
      [[maybe_unused]] uint32_t b_trailing[kColumnFragments][4];
#pragma unroll
      for (int j = 0; j < kColumnFragments; ++j) {
        right.template read<kRightAlongDepth, false>(stage.right, first_column() + j * kFragment, depth, b[j]);
        if constexpr (sizeof(T) == 4) split_floats(b[j], b_trailing[j]);
      }
#pragma unroll
      for (int i = 0; i < kRowFragments; ++i) {
        uint32_t a[4];
        [[maybe_unused]] uint32_t a_trailing[4];
        left.template read<kLeftAlongDepth, true>(stage.left, first_row() + i * kFragment, depth, a);
        if constexpr (sizeof(T) == 4) split_floats(a, a_trailing);
#pragma unroll
        for (int j = 0; j < 2 * kColumnFragments; ++j) {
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
  constexpr int kDepth = Block::kDepth;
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
#pragma unroll 1
      for (int step = 1 - kStages; step < steps; ++step) {
        ptx::await_copies<kStages - 2>();
        __syncthreads();
        if (const int ahead = step + kStages - 1; ahead < steps) {
          auto& stage = shared.stages[unsigned(ahead) % kStages];
          left.template load<left_along_depth.value>(stage.left, ahead, depth - ahead * kDepth);
          right.template load<right_along_depth.value>(stage.right, ahead, depth - ahead * kDepth);
          locate_stage(ahead + 1);
        }
        ptx::commit_copies();
        if (step < 0) continue;
        tile.template multiply<left_along_depth.value, right_along_depth.value>(
            left, right, shared.stages[unsigned(step) % kStages], rows, columns);
      }
    });
  });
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
