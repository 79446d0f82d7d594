// A matrix product's tiles, and how a thread block multiplies one on any card.
#pragma once

#include "cuda/conv/split_float.cuh"
#include "cuda/kernels/matmul_panel.cuh"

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

/// What follows from a tiling.
template <class T, Tiling kOwn>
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

  struct Stage {
    T left[Left::kElements];
    T right[Right::kElements];
  };
};

/// On `mma.sync`: a grid of warps, each with a grid of fragments.
template <class T, Tiling kOwn, class Base = Tile<T, kOwn>>
struct WarpTile : Base {
  using Base::kDepth;
  using typename Base::Left;
  using typename Base::Right;
  using typename Base::Stage;
  /// In a multiprocessor's cycle.
  static constexpr int kMultiplies = sizeof(T) == 4 ? 200 : 700;
  static constexpr int kWarpsAcross = kOwn.warps_across;
  static constexpr int kDown = kOwn.rows / (kOwn.threads / kWarpSize / kWarpsAcross) / kFragment;
  static constexpr int kAcross = kOwn.columns / kWarpsAcross / kFragment;

  struct Shared {
    typename Left::Offsets left;
    typename Right::Offsets right;
    union {
      Stage stages[kOwn.stages];
      float sums[kOwn.rows][kOwn.columns + 8];
    };

    /// A short sum never reaches the later stages.
    static constexpr int bytes(int steps) {
      const size_t used = std::max(std::min(steps, kOwn.stages) * sizeof(Stage), sizeof sums);
      return int(sizeof(Shared) - std::max(sizeof stages, sizeof sums) + used);
    }
  };

  /// Adds a stage's products.
  template <bool kLeftAlongDepth, bool kRightAlongDepth>
  __device__ __forceinline__ void multiply(const Stage& stage) {
    [[maybe_unused]] float leading[kDown][2 * kAcross][4] = {};
#pragma unroll
    for (int depth = 0; depth < kDepth; depth += 2 * kVectorLanes<T>) {
      uint32_t b[kAcross][4];
      [[maybe_unused]] uint32_t b_trailing[kAcross][4];
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        Right::template read<kRightAlongDepth, false>(stage.right, first_column() + j * kFragment, depth, b[j]);
        if constexpr (sizeof(T) == 4) split_floats(b[j], b_trailing[j]);
      }
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        uint32_t a[4];
        [[maybe_unused]] uint32_t a_trailing[4];
        Left::template read<kLeftAlongDepth, true>(stage.left, first_row() + i * kFragment, depth, a);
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

}  // namespace convlite::cuda::matmul
