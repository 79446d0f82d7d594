// Hopper's convolution for filters that are inputs, which TMA reads where they lie: packing them would take as long
// as a small layer. The pixels' loader and the mainloop are those of `hopper_conv`.
//
// A transposed convolution is a plain one for each *phase*, the results whose positions agree modulo the stride. Each
// has only its own taps, and thread blocks of its own in the same launch.
#pragma once

#include "cuda/conv/hopper_loaders.cuh"
#include "cuda/conv/hopper_mainloop.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/kernels/lanes.cuh"

namespace convlite::cuda::in_place {

/// A box of filters is this many channels by a tile's filters, or if transposed by this many of them.
inline constexpr int kBoxSide = kRowBytes / 2;
inline constexpr int kMostPhases = 4;

/// One axis of a phase, in the whole convolution.
struct PhaseAxis {
  int first_result;
  int result_step;
  int first_tap;
  int tap_step;
  int taps;
};

struct Phase {
  HopperParameters plain;
  PhaseAxis y;
  PhaseAxis x;
  int chunks;
  int first_block;
};

template <bool kTransposed>
struct Parameters {
  static constexpr int kPhases = kTransposed ? kMostPhases : 1;

  CUtensorMap filters;  ///< The weight's second and first axis, its columns and rows, and the groups.
  Phase phases[kPhases];
  Destination destination;
  StridedFloats scale;
  StridedFloats bias;
};

template <int kColumns, bool kTransposed>
__device__ void load_filters(const HopperShare<kColumns>& share, const Phase& phase, const CUtensorMap& map) {
  constexpr int kStageBytes = kColumns * kRowBytes;
  const HopperParameters& p = share.p;
  Ring ring(p.weight_ring, share.shared);
  ptx::prefetch_map(map);
  ptx::await_previous_kernel();
  // Filters that stay arrive as one stage.
  uint32_t barrier = p.weights_stay ? ring.claim(p.weight_ring.stages * kStageBytes) : 0;
  for (int index = share.first_tile; index < p.tiles; index += p.tile_step) {
    const auto tile = share.tile_at(index);
#pragma unroll 1
    for (int channel = 0; channel < phase.chunks * kBoxSide; channel += kBoxSide) {
#pragma unroll 1
      for (int down = 0; down < phase.y.taps; ++down) {
#pragma unroll 1
        for (int across = 0; across < phase.x.taps; ++across, ring.advance()) {
          const int row = phase.y.first_tap + down * phase.y.tap_step;
          const int column = phase.x.first_tap + across * phase.x.tap_step;
          if (!p.weights_stay) barrier = ring.claim(kStageBytes);
          if constexpr (kTransposed) {
#pragma unroll
            for (int filter = 0; filter < kColumns; filter += kBoxSide) {
              ptx::load_box(ring.data() + filter * kRowBytes, map,
                            {tile.first_filter + filter, channel, column, row, tile.group}, barrier);
            }
          } else {
            ptx::load_box(ring.data(), map, {channel, tile.first_filter, column, row, tile.group}, barrier);
          }
        }
      }
    }
    if (p.weights_stay) return;
  }
}

/// Transposes four words in each of four neighbouring lanes.
__device__ __forceinline__ uint4 transposed_in_quad(uint4 v) {
  const auto trade = [](uint32_t& low, uint32_t& high, int distance) {
    const bool is_high = (threadIdx.x & distance) != 0;
    const uint32_t received = __shfl_xor_sync(~0U, is_high ? low : high, distance);
    low = is_high ? received : low;
    high = is_high ? high : received;
  };
  trade(v.x, v.y, 1);
  trade(v.z, v.w, 1);
  trade(v.x, v.z, 2);
  trade(v.y, v.w, 2);
  return v;
}

/// These filters are not shuffled, so a thread's sums in a band are of four pairs of channels that lie eight apart. The
/// four threads of a pixel trade them once they are rounded, after which each has the vector that `Epilogue` would.
template <class T, int kColumns, bool kTransposed>
__device__ __forceinline__ void compute_tiles(const Parameters<kTransposed>& all, const Phase& phase,
                                              const HopperShare<kColumns>& share, int warp) {
  constexpr int kBands = kColumns / kBandChannels;
  const HopperParameters& p = share.p;
  const Destination& to = all.destination;
  const int lane = int(threadIdx.x % kWarpSize);
  HopperMainloop<T, kColumns, kTransposed> mainloop(share, warp);
  ptx::await_previous_kernel();
#pragma unroll 1
  for (int index = share.first_tile; index < p.tiles; index += p.tile_step) {
    float sums[kBands * kBandSums] = {};
    mainloop.multiply(sums);
    const auto tile = share.tile_at(index);
    const int first_channel = tile.group * p.group_filters + tile.first_filter;
    const int channels = p.group_filters - tile.first_filter;
    if (all.scale.data != nullptr || all.bias.data != nullptr) {
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const int own = first_channel + min(band * kBandChannels + lane, channels - 1);
        const float scale = all.scale.data != nullptr ? all.scale.at(own) : 1;
        const float bias = all.bias.data != nullptr ? all.bias.at(own) : 0;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const int holder = i / 2 * 8 + lane % 4 * 2 + i % 2;
          const float factor = __shfl_sync(~0U, scale, holder);
          const float shift = __shfl_sync(~0U, bias, holder);
#pragma unroll
          for (const int row : {0, 1}) sums[sum_index(band, row, i)] = sums[sum_index(band, row, i)] * factor + shift;
        }
      }
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      PixelGrid::Position at = p.grid.position(tile.first_pixel + warp * 16 + row * 8 + lane / 4);
      at.y = phase.y.first_result + at.y * phase.y.result_step;
      at.x = phase.x.first_result + at.x * phase.x.result_step;
      const int pixel = to.pixel(at);
      const int limit = pixel >= 0 ? channels - lane % 4 * 8 : 0;
      T* const target = static_cast<T*>(to.data) + uint32_t(pixel) * to.pitch + first_channel + lane % 4 * 8;
      uint4 vectors[kBands];
#pragma unroll
      for (int band = 0; band < kBands; ++band) vectors[band] = transposed_in_quad(pack_sums<T>(sums, band, row));
      if (to.residual != nullptr) [[unlikely]] {
        const T* addend = static_cast<const T*>(to.residual) + uint32_t(pixel) * to.residual_pitch + first_channel;
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          const int channel = band * kBandChannels;
          auto sum = bits_of<Lanes<T>>(vectors[band]).template as<float>();
          const uint4 other = ptx::load_global_if<uint4>(channel < limit, addend + channel + lane % 4 * 8);
          sum.add(bits_of<Lanes<T>>(other).template as<float>());
          vectors[band] = pack<T>(sum.values);
        }
      }
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        ptx::store_global_if(band * kBandChannels < limit, target + band * kBandChannels, vectors[band]);
    }
  }
}

template <class T, int kColumns, bool kTransposed>
__global__ void __maxnreg__(hopper_registers(sizeof(T), kColumns))
    convolve_kernel(const __grid_constant__ Parameters<kTransposed> all) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char memory[];
  ptx::release_next_kernel();
  int number = 0;
#pragma unroll
  for (int i = 1; i < all.kPhases; ++i) number += blockIdx.x >= all.phases[i].first_block ? 1 : 0;
  const Phase& phase = all.phases[number];
  HopperShare<kColumns> share(phase.plain, __shfl_sync(~0U, ptx::shared_address(memory), 0));
  share.first_tile -= phase.first_block;
  const int warp = __shfl_sync(~0U, threadIdx.x / kWarpSize, 0);
  init_rings(share);
  __syncthreads();
  if (warp < share.p.multiplying_warps) {
    compute_tiles<T>(all, phase, share, warp);
  } else if (ptx::elect_one()) {
    warp == share.p.multiplying_warps ? load_pixels<T>(share)
                                      : load_filters<kColumns, kTransposed>(share, phase, all.filters);
  }
#else
  __trap();
#endif
}

}  // namespace convlite::cuda::in_place
