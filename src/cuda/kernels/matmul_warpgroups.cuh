// The float32 product on Hopper's wgmma, where each number is split once and not by every warp that uses it.
//
// One warpgroup multiplies and another loads. A thread block takes tile after tile, so that the next one's factors
// arrive while one is finished: a short sum is otherwise mostly waiting.
#pragma once

#include "cuda/conv/ring.cuh"
#include "cuda/conv/signed_split.cuh"
#include "cuda/kernels/matmul_kernel.cuh"

namespace convlite::cuda::matmul {

/// One factor's side is 64, and passes through the registers. The other's may be narrower, and wgmma reads it from
/// shared memory.
template <int kRows, int kColumns,
          class Base = Tile<float, Tiling{.rows = kRows, .columns = kColumns, .warps_across = 1, .stages = 3}>>
struct WarpgroupTile : Base {
  using Base::kDepth;
  using Base::kStages;
  using Base::kThreads;
  using typename Base::Left;
  using typename Base::Right;
  using typename Base::Stage;
  static constexpr int kMultiplies = 280;
  static constexpr int kNarrow = std::min(kRows, kColumns);
  static constexpr bool kIsTransposed = kRows < kColumns;
  static constexpr int kLoadingRegisters = 40;
  static constexpr int kMultiplyingRegisters = 65536 / kThreads / Base::kResidentBlocks / 16 * 16 - kLoadingRegisters;

  /// wgmma's swizzle needs the stages and the planes to start at multiples of 1024 bytes.
  struct Shared {
    Stage stages[kStages];
    union {
      float planes[2][kNarrow * kDepth];  ///< The narrow factor along the depth, and its trailing parts.
      float sums[kRows][kColumns + 8];
    };
    typename Left::Offsets left;
    typename Right::Offsets right;
    alignas(8) char barriers[kStages * kBarrierPairBytes];
  };

  __device__ static void meet_multipliers() { __barrier_sync_count(1, kThreads); }
  __device__ static void meet_loaders() { __barrier_sync_count(2, kThreads); }

  /// What the tensor cores ignore. It is NaN for an infinity, so such sums need a second look.
  __device__ static void cut_off(const uint32_t (&values)[4], uint32_t (&trailing)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      trailing[i] = __float_as_uint(__uint_as_float(values[i]) - __uint_as_float(values[i] & kTf32Bits));
  }

  /// Adds the products of the ring's stage, and hands it back.
  template <bool kLeftAlongDepth, bool kRightAlongDepth>
  __device__ __forceinline__ void multiply(Ring& ring, Shared& shared) {
    const Stage& stage = shared.stages[ring.stage()];
    if constexpr (kIsTransposed) {
      multiply_panels<Right, kRightAlongDepth, Left, kLeftAlongDepth>(stage.right, stage.left, ring, shared);
    } else {
      multiply_panels<Left, kLeftAlongDepth, Right, kRightAlongDepth>(stage.left, stage.right, ring, shared);
    }
  }

  template <class Wide, bool kWideAlongDepth, class Narrow, bool kNarrowAlongDepth>
  __device__ __forceinline__ void multiply_panels(const float* wide, const float* narrow, Ring& ring, Shared& shared) {
    constexpr int kSteps = kDepth / 8;
    constexpr int kRuns = kNarrow * kDepth / 4 / kThreads;
    const int side = int(threadIdx.x % kNarrow);
    const auto depth_of = [](int run) { return int(threadIdx.x / kNarrow * kRuns + run) * 4; };
    uint32_t values[kSteps][4];
    uint32_t trailing[kSteps][4];
    ring.await_data();
#pragma unroll
    for (int i = 0; i < kRuns; ++i) Narrow::template read_run<kNarrowAlongDepth>(narrow, side, depth_of(i), values[i]);
    meet_multipliers();  // The planes are free.
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      const auto store = [&](float* plane, const uint32_t (&run)[4]) {
        *reinterpret_cast<uint4*>(plane + Lines<float, kDepth, false>::position(side, depth_of(i))) = {run[0], run[1],
                                                                                                       run[2], run[3]};
      };
      cut_off(values[i], trailing[i]);
      if (!kNarrowAlongDepth) store(shared.planes[0], values[i]);
      store(shared.planes[1], trailing[i]);
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      Wide::template read<kWideAlongDepth, true>(wide, first_line(), step * 8, values[step]);
    ptx::publish_shared();
    // A stage that runs along the depth is itself the first plane.
    if (!kNarrowAlongDepth) ring.finish();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) cut_off(values[step], trailing[step]);
    meet_multipliers();
    float products[kNarrow / 2];
    start_signed_products(products, values, trailing,
                          ptx::shared_address(kNarrowAlongDepth ? narrow : shared.planes[0]),
                          ptx::shared_address(shared.planes[1]));
    add_finished_products(sums, products);
    if (kNarrowAlongDepth) ring.finish();
  }

  /// Where this thread's sum `i` lies in the tile.
  __device__ static int2 place_of(int i) {
    const int lane = int(threadIdx.x % kWarpSize);
    const int wide = first_line() + i / 2 % 2 * 8 + lane / 4;
    const int narrow = i / 4 * 8 + lane % 4 * 2 + i % 2;
    return kIsTransposed ? int2{wide, narrow} : int2{narrow, wide};
  }

  /// False if any sum may be NaN.
  __device__ bool spill(Shared& shared) const {
    float totals[4] = {};
#pragma unroll
    for (int i = 0; i < kNarrow / 2; ++i) totals[i % 4] += shared.sums[place_of(i).y][place_of(i).x] = sums[i];
    return !isnan(totals[0] + totals[1] + totals[2] + totals[3]);
  }

  __device__ static int first_line() { return int(threadIdx.x / kWarpSize) * kFragment; }

  float sums[kNarrow / 2] = {};
};

template <class Block>
__device__ __forceinline__ void load_tiles(const Parameters& p, typename Block::Shared& shared, Ring ring) {
#pragma unroll 1
  for (unsigned index = blockIdx.x; index < p.works; index += gridDim.x) {
    const Work<Block> work(p, int(index));
    Block::meet_loaders();
    const Loader<Block> loader(p, work, shared.left, shared.right);
    ptx::await_previous_kernel();
    with_directions(p, [&](auto left_along_depth, auto right_along_depth) {
#pragma unroll 1
      for (int step = 0; step < work.steps(); ++step, ring.advance()) {
        Block::meet_loaders();
        ring.await_room();
        loader.template load<left_along_depth.value, right_along_depth.value>(shared.stages[ring.stage()], step);
        ring.publish_copies();
      }
    });
  }
  ptx::commit_copies();
  ptx::await_copies<0>();
}

/// Works out plainly those of this thread's spilled sums that are NaN.
template <class Block>
__device__ void look_again(const Parameters& p, const Work<Block>& work, typename Block::Shared& shared) {
  const auto line = [&](const Factor& factor, int64_t first, int side) {
    return static_cast<const float*>(factor.data) + first + factor.side.offset(side);
  };
#pragma unroll 1
  for (int i = 0; i < Block::kNarrow / 2; ++i) {
    const int row = work.first_row + Block::place_of(i).y;
    const int column = work.first_column + Block::place_of(i).x;
    float& sum = shared.sums[Block::place_of(i).y][Block::place_of(i).x];
    if (!isnan(sum) || row >= p.left.count || column >= p.right.count) continue;
    const float* const left = line(p.left, work.left_start(), row);
    const float* const right = line(p.right, work.right_start(), column);
    float plain = 0;
#pragma unroll 1
    for (int k = work.begin; k < work.begin + work.depth && !isnan(plain); ++k)
      plain += left[p.left.depth.offset(k, work.box.width)] * right[p.right.depth.offset(k, work.box.width)];
    sum = plain;
  }
}

template <class Block>
__device__ __forceinline__ void multiply_tiles(const Parameters& p, typename Block::Shared& shared, Ring ring) {
  ptx::await_previous_kernel();
#pragma unroll 1
  for (unsigned index = blockIdx.x; index < p.works; index += gridDim.x) {
    const int steps = Work<Block>(p, int(index)).steps();
    Block tile;
    with_directions(p, [&](auto left_along_depth, auto right_along_depth) {
#pragma unroll 1
      for (int left = steps; left > 0; --left)
        tile.template multiply<left_along_depth.value, right_along_depth.value>(ring, shared);
    });
    Block::meet_multipliers();
    const bool is_sure = tile.spill(shared);
    // The shuffle has the work found again, where the compiler would keep it in registers throughout the sum.
    const Work<Block> work(p, int(__shfl_sync(~0U, index, 0)));
    if (!is_sure) look_again(p, work, shared);
    Block::meet_multipliers();
    store_tile(p, work, shared.sums, blockDim.x / 2);
  }
}

template <class Block>
__global__ void __launch_bounds__(2 * Block::kThreads, Block::kResidentBlocks)
    warpgroups_kernel(const __grid_constant__ Parameters p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using Shared = typename Block::Shared;
  extern __shared__ __align__(1024) uint4 memory[];
  auto& shared = *reinterpret_cast<Shared*>(memory);
  // Blocks that start early take the places of those that end early, and would crowd where the sums differ in length.
  if (p.boxes == nullptr) ptx::release_next_kernel();
  const RingLayout layout{offsetof(Shared, barriers), 0, Block::kStages, sizeof(typename Block::Stage), true};
  if (threadIdx.x < Block::kStages)
    Ring::init_pair(ptx::shared_address(shared.barriers) + threadIdx.x * kBarrierPairBytes, Block::kThreads,
                    Block::kThreads);
  __syncthreads();
  if (__shfl_sync(~0U, threadIdx.x / Block::kThreads, 0) == 0) {
    ptx::take_registers<Block::kMultiplyingRegisters>();
    multiply_tiles<Block>(p, shared, {layout, ptx::shared_address(memory)});
  } else {
    ptx::give_up_registers<Block::kLoadingRegisters>();
    load_tiles<Block>(p, shared, {layout, ptx::shared_address(memory)});
  }
#else
  __trap();
#endif
}

}  // namespace convlite::cuda::matmul
