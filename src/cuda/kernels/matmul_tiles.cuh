// The ways in which a thread block multiplies its tile of a matrix product.
#pragma once

#include "cuda/conv/split_wgmma.cuh"
#include "cuda/kernels/matmul_panel.cuh"
#include "cuda/ptx/hopper.cuh"

namespace convlite::cuda::matmul {

/// The sides of what one warp multiplies at a time.
inline constexpr int kFragment = 16;

struct Tiling {
  int rows;
  int columns;
  int warps_across;
  int threads = 128;
  int stage_depth_bytes = 128;
  int stages = 4;
};

/// What follows from a tiling. `Extra` is shared memory for the multiplies.
template <class T, Tiling kOwn, class Extra>
struct Tile {
  using Element = T;
  static constexpr Tiling kTiling = kOwn;
  static constexpr int kRows = kOwn.rows;
  static constexpr int kColumns = kOwn.columns;
  static constexpr int kThreads = kOwn.threads;
  static constexpr int kStages = kOwn.stages;
  static constexpr int kDepth = kOwn.stage_depth_bytes / sizeof(T);
  static constexpr int kResidentBlocks = (sizeof(T) == 2 || kRows * kColumns <= 2048 ? 512 : 384) / kThreads;
  using Left = Panel<T, kRows, kDepth, kThreads>;
  using Right = Panel<T, kColumns, kDepth, kThreads>;

  struct Shared : Extra {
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
      const size_t used = std::max(std::min(steps, kStages) * sizeof(Stage), sizeof sums);
      return int(sizeof(Shared) - std::max(sizeof stages, sizeof sums) + used);
    }
  };
};

struct Nothing {};

/// On `mma.sync`: a grid of warps, each with a grid of fragments.
template <class T, Tiling kOwn, class Base = Tile<T, kOwn, Nothing>>
struct WarpTile : Base {
  using Base::kDepth;
  using typename Base::Left;
  using typename Base::Right;
  using typename Base::Shared;
  /// In a multiprocessor's cycle.
  static constexpr int kMultiplies = sizeof(T) == 4 ? 200 : 700;
  static constexpr int kWarpsAcross = kOwn.warps_across;
  static constexpr int kDown = kOwn.rows / (kOwn.threads / kWarpSize / kWarpsAcross) / kFragment;
  static constexpr int kAcross = kOwn.columns / kWarpsAcross / kFragment;

  /// Adds a stage's products, and calls `meanwhile` at the best time.
  template <bool kLeftAlongDepth, bool kRightAlongDepth, class Meanwhile>
  __device__ __forceinline__ void multiply(const Left& left, const Right& right, const typename Shared::Stage& stage,
                                           Shared&, Meanwhile meanwhile) {
    meanwhile();
    [[maybe_unused]] float leading[kDown][2 * kAcross][4] = {};
#pragma unroll
    for (int depth = 0; depth < kDepth; depth += 2 * kVectorLanes<T>) {
      uint32_t b[kAcross][4];
      [[maybe_unused]] uint32_t b_trailing[kAcross][4];
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        right.template read<kRightAlongDepth, false>(stage.right, first_column() + j * kFragment, depth, b[j]);
        if constexpr (sizeof(T) == 4) split_floats(b[j], b_trailing[j]);
      }
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        uint32_t a[4];
        [[maybe_unused]] uint32_t a_trailing[4];
        left.template read<kLeftAlongDepth, true>(stage.left, first_row() + i * kFragment, depth, a);
        if constexpr (sizeof(T) == 4) split_floats(a, a_trailing);
#pragma unroll
        for (int j = 0; j < 2 * kAcross; ++j) {
          const uint32_t near = b[j / 2][j % 2 * 2];
          const uint32_t far = b[j / 2][j % 2 * 2 + 1];
          if constexpr (sizeof(T) == 4) {
            ptx::mma<T>(corrections[i][j], a_trailing, near, far);
            ptx::mma<T>(leading[i][j], a, near, far);
            ptx::mma<T>(corrections[i][j], a, b_trailing[j / 2][j % 2 * 2], b_trailing[j / 2][j % 2 * 2 + 1]);
          } else {
            ptx::mma<T>(sums[i][j], a, near, far);
          }
        }
      }
    }
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
#pragma unroll
        for (int j = 0; j < 8 * kAcross; ++j) sums[i][j / 4][j % 4] += leading[i][j / 4][j % 4];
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

/// The leading and the trailing parts of a stage of floats, as wgmma reads them.
template <int kSide>
struct Planes {
  using Layout = Lines<float, 32, false>;
  float planes[2][kSide * 32];
};

/// Float32 on wgmma, where each number is split once and not by every warp that uses it. One factor's side is 64, and
/// passes through the registers. The other's may be narrower, and passes through `Planes`.
template <int kRows, int kColumns, int kNarrow = std::min(kRows, kColumns),
          class Base =
              Tile<float, Tiling{.rows = kRows, .columns = kColumns, .warps_across = 1, .stages = 3}, Planes<kNarrow>>>
struct WarpgroupTile : Base {
  using Base::kDepth;
  using Base::kThreads;
  using typename Base::Left;
  using typename Base::Right;
  using typename Base::Shared;
  static constexpr int kMultiplies = 280;
  static constexpr bool kIsTransposed = kRows < kColumns;

  template <bool kLeftAlongDepth, bool kRightAlongDepth, class Meanwhile>
  __device__ __forceinline__ void multiply(const Left& left, const Right& right, const typename Shared::Stage& stage,
                                           Shared& shared, Meanwhile meanwhile) {
    if constexpr (kIsTransposed) {
      multiply_panels<kRightAlongDepth, kLeftAlongDepth>(right, stage.right, left, stage.left, shared, meanwhile);
    } else {
      multiply_panels<kLeftAlongDepth, kRightAlongDepth>(left, stage.left, right, stage.right, shared, meanwhile);
    }
  }

  template <bool kWideAlongDepth, bool kNarrowAlongDepth, class Wide, class Narrow, class Meanwhile>
  __device__ __forceinline__ void multiply_panels(const Wide& wide, const float* wide_stage, const Narrow& narrow,
                                                  const float* narrow_stage, Planes<kNarrow>& split,
                                                  Meanwhile meanwhile) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    // Only a block that has registers to spare can work while its operands wait in them.
    constexpr bool kOverlaps = Base::kResidentBlocks < 4;
    if constexpr (!kOverlaps) meanwhile();
    constexpr int kSteps = kDepth / 8;
    constexpr int kRuns = kNarrow * kDepth / 4 / kThreads;
    const int side = int(threadIdx.x % kNarrow);
    const auto depth_of = [](int run) { return int(threadIdx.x / kNarrow * kRuns + run) * 4; };
    uint32_t leading[kSteps][4];
    uint32_t trailing[kSteps][4];
#pragma unroll
    for (int i = 0; i < kRuns; ++i)
      narrow.template read_run<kNarrowAlongDepth>(narrow_stage, side, depth_of(i), leading[i]);
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      split_floats(leading[i], trailing[i]);
      const auto store = [&](float* plane, const uint32_t (&run)[4]) {
        *reinterpret_cast<uint4*>(plane + Planes<kNarrow>::Layout::position(side, depth_of(i))) = {run[0], run[1],
                                                                                                   run[2], run[3]};
      };
      store(split.planes[0], leading[i]);
      store(split.planes[1], trailing[i]);
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      wide.template read<kWideAlongDepth, true>(wide_stage, first_line(), step * 8, leading[step]);
    ptx::publish_shared();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) split_floats(leading[step], trailing[step]);
    __syncthreads();
    add_split_products(sums, corrections, leading, trailing, ptx::shared_address(split.planes) / 16 % (1 << 14), [&] {
      if constexpr (kOverlaps) meanwhile();
    });
#else
    __trap();
#endif
  }

  __device__ void spill(Shared& shared) {
    const int lane = int(threadIdx.x % kWarpSize);
    add_corrections(sums, corrections);
#pragma unroll
    for (int i = 0; i < kNarrow / 2; ++i) {
      const int wide = first_line() + i / 2 % 2 * 8 + lane / 4;
      const int narrow = i / 4 * 8 + lane % 4 * 2 + i % 2;
      (kIsTransposed ? shared.sums[narrow][wide] : shared.sums[wide][narrow]) = sums[i];
    }
  }

  __device__ static int first_line() { return int(threadIdx.x / kWarpSize) * kFragment; }

  float sums[kNarrow / 2] = {};
  float corrections[kNarrow / 2] = {};
};

}  // namespace convlite::cuda::matmul
