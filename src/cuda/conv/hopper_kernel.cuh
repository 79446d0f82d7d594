// Implicit-GEMM convolution with wgmma and TMA. `HopperSchedule` explains the tiles, blocks and rings.
//
// A thread block is one to four warpgroups that multiply, then a warp that loads pixels and one that loads weights.
#pragma once

#include "cuda/conv/hopper_loaders.cuh"
#include "cuda/conv/hopper_mainloop.cuh"

namespace convlite::cuda {

/// The barrier that counts the partial sums which arrive from the cluster.
inline constexpr int kExchangeBarrier = kBarrierBytes - kBarrierPairBytes;

/// The pieces of a split tile that this block finishes.
template <int kColumns>
__device__ int pieces_of(const HopperShare<kColumns>& share) {
  const Divisor& split = share.p.split;
  return split.quotient(share.p.multiplying_warps * kColumns / kBandChannels - share.rank + split.value - 1);
}

/// Every warp of a block with a split tile calls this. No other block sends to it before.
template <int kColumns>
__device__ void join_cluster(const HopperShare<kColumns>& share) {
  if (threadIdx.x == 0)
    ptx::arrive_expecting(share.shared + kExchangeBarrier, pieces_of(share) * share.p.split.value * kPartialSumBytes);
  __syncwarp();
  ptx::arrive_in_cluster();
}

template <class T, int kColumns>
class HopperWarp {
 public:
  __device__ HopperWarp(const HopperShare<kColumns>& share, int warp)
      : share_(share), p_(share.p), warp_(warp), mainloop_(share, warp) {}

  __device__ __forceinline__ void compute_tiles() {
#pragma unroll 1
    for (int index = share_.first_tile; index < p_.tiles; index += p_.tile_step) {
      const Tile tile = share_.tile_at(index);
      SumOf<T> sums[kBands * kBandSums];
      start_sums(sums, p_.bias + tile.first_row);
      const auto epilogue = epilogue_of<kBands>(tile, warp_, 0, warp_ * kBands);
      if (index == share_.first_tile) ptx::await_previous_kernel();
      epilogue.fetch_residual();
      mainloop_.multiply(sums);
      epilogue.finish(sums);
    }
  }

  /// The cluster has one tile. Its *pieces*, one warp's sums of one band, are dealt out over the blocks in turn; each
  /// block receives every block's part of its pieces, adds them in a fixed order and finishes them.
  __device__ __forceinline__ void compute_split_tile() {
    const Tile tile = share_.tile_at(share_.first_tile);
    const int split = p_.split.value;
    const int own_pieces = pieces_of(share_);
    const uint32_t barrier = share_.shared + kExchangeBarrier;
    const uint32_t inbox = share_.shared + p_.partial_sums + threadIdx.x % 32 * 16;
    const auto band_of = [&](int slot) { return (slot * split + share_.rank) % kBands; };
    const auto finisher_of = [&](int slot) {
      return epilogue_of<1>(tile, (slot * split + share_.rank) / kBands, band_of(slot), slot);
    };

    SumOf<T> parts[kBands * kBandSums];
    start_sums(parts, p_.bias + (share_.rank == 0 ? tile.first_row : p_.weight_rows));
    ptx::await_previous_kernel();
    if (sizeof(T) == 1 || p_.destination.residual != nullptr) {
#pragma unroll 1
      for (int slot = warp_; slot < own_pieces; slot += p_.multiplying_warps) finisher_of(slot).fetch_residual();
    }

    mainloop_.multiply(parts);
    // Not sooner: racecheck holds a warp here until the loaders come too, and they may be waiting for room in a ring.
    ptx::await_cluster();
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      int slot = warp_ * kBands + band;
      const int owner = p_.split.peel(slot);
      const uint32_t target = ptx::in_block(inbox + (slot * split + share_.rank) * kPartialSumBytes, owner);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        ptx::send(target + i * 512, parts + band * kBandSums + 4 * i, ptx::in_block(barrier, owner));
    }

#pragma unroll 1
    for (int slot = warp_; slot < own_pieces; slot += p_.multiplying_warps) {
      SumOf<T> sums[kBandSums] = {};
      const auto finisher = finisher_of(slot);
      ptx::await_phase(barrier, 0);
#pragma unroll 2
      for (int sender = 0; sender < split; ++sender) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
          add_vector(sums + 4 * i, ptx::load_shared(inbox + (slot * split + sender) * kPartialSumBytes + i * 512));
      }
      finisher.finish(sums);
    }
  }

 private:
  using Tile = typename HopperShare<kColumns>::Tile;
  static constexpr int kBands = kColumns / kBandChannels;

  /// For `kCount` bands of the rows that `warp` multiplies, with their residual staged from band number `slot` on.
  template <int kCount>
  __device__ Epilogue<T, kCount> epilogue_of(const Tile& tile, int warp, int first_band, int slot) const {
    const Destination& to = p_.destination;
    int upper = tile.first_pixel + warp * 16 + threadIdx.x % 32 / 4;
    int lower = upper + 8;
    if (p_.grid_has_gaps) {
      upper = to.pixel(p_.grid.position(upper));
      lower = to.pixel(p_.grid.position(lower));
    }
    const int group_start = tile.group * p_.group_filters;
    return {to,
            to.pixel(upper),
            to.pixel(lower),
            group_start + tile.first_filter + first_band * kBandChannels,
            group_start + p_.group_filters,
            share_.shared + p_.residual_staging + slot * band_staging_bytes(sizeof(T))};
  }

  const HopperShare<kColumns>& share_;
  const HopperParameters& p_;
  int warp_;
  HopperMainloop<T, kColumns> mainloop_;
};

template <class T, int kColumns>
__global__ void __maxnreg__(hopper_registers(sizeof(T), kColumns))
    hopper_conv(const __grid_constant__ HopperParameters p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char memory[];
  ptx::release_next_kernel();
  // A shuffle makes each a uniform value that the compiler keeps, where it would otherwise work it out in every loop.
  const HopperShare<kColumns> share(p, __shfl_sync(~0U, ptx::shared_address(memory), 0));
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  init_rings(share);
  __syncthreads();
  const bool is_split = kColumns <= kWidestSplitTile && p.split.value > 1;
  if (is_split) join_cluster(share);

  if (warp >= p.multiplying_warps) {
    if (ptx::elect_one()) warp == p.multiplying_warps ? load_pixels<T>(share) : load_weights<T>(share);
    __syncwarp();
    if (is_split) ptx::await_cluster();
    return;
  }
  if (!p.weights_are_constant) ptx::await_previous_kernel();
  is_split ? HopperWarp<T, kColumns>(share, warp).compute_split_tile()
           : HopperWarp<T, kColumns>(share, warp).compute_tiles();
#else
  __trap();
#endif
}

using HopperKernel = void (*)(HopperParameters);

template <class T>
HopperKernel hopper_kernel_of(int columns) {
  if constexpr (sizeof(T) < 4) {
    if (columns > 64) return columns == 128 ? hopper_conv<T, 128> : hopper_conv<T, 256>;
  }
  return columns == 32 ? hopper_conv<T, 32> : hopper_conv<T, 64>;
}

HopperKernel integer_hopper_kernel(int columns);

}  // namespace convlite::cuda
