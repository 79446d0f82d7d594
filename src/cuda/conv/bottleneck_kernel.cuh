// `Bottleneck` on Hopper. The head is the dense kernel's main loop, with one tile across all its filters.
//
// The *tail* then takes the wide tensor a *piece* of 64 channels at a time. Its products read their pixels from
// registers: what a thread holds of one result is, as bytes, what it must hold of the next product's operand, given the
// order in which `tail_filters` packs the channels. Each product's filters are one stage of a third ring.
#pragma once

#include "cuda/conv/hopper_loaders.cuh"
#include "cuda/conv/hopper_mainloop.cuh"
#include "cuda/conv/integer_epilogue.cuh"

namespace convlite::cuda {

inline constexpr int kPieceChannels = 64;
/// The wide tensor moves in *slots* of two pieces, which make whole lines of the cache.
using WideSlot = ByteStaging<4>;
inline constexpr int kSlotChannels = 2 * kPieceChannels;

/// Each of the four convolutions.
struct BottleneckPart {
  Requantisation requantisation;
  const float* lines;
  int shared_lines;
  int filters;  ///< Zero if it is absent.
};

struct BottleneckParameters {
  enum Part : int { kHead, kProjection, kExpansion, kReduction, kParts };

  HopperParameters head;
  BottleneckPart parts[kParts];
  RingLayout tail_ring;
  const char* tail_filters;
  const uint8_t* shortcut;
  uint8_t* wide;
  uint8_t* narrow;
  int64_t shortcut_pitch;
  int64_t wide_pitch;
  int64_t narrow_pitch;
  int shortcut_channels;  ///< Of a projection's input.
  int shortcut_stride;
  int shortcut_height;
  int shortcut_width;
  Divisor kept_stride;
  int kept_height;
  int kept_width;
  int slots;  ///< Where shared memory has `warp_slots` for each warp.
  int warp_slots;
};

/// The widest tile that the registers allow, and how the warpgroups share them once the loaders have given theirs up.
struct BottleneckRegisters {
  constexpr BottleneckRegisters(int middle, int narrow)
      : warpgroups(middle + narrow <= 128   ? 4
                   : middle + narrow <= 256 ? 3
                                            : 2),
        at_launch(512 / (warpgroups + 1) / 8 * 8),
        loading(warpgroups == 2 ? 40 : 32),
        multiplying((at_launch * (warpgroups + 1) - loading) / warpgroups / 8 * 8) {}

  int warpgroups;
  int at_launch;
  int loading;
  int multiplying;
};

template <int kMiddle, int kNarrow>
__device__ void load_tail_filters(const BottleneckParameters& p, const HopperShare<kMiddle>& share) {
  using Parameters = BottleneckParameters;
  Ring ring(p.tail_ring, share.shared);
  for (int index = share.first_tile; index < p.head.tiles; index += p.head.tile_step) {
    const char* source = p.tail_filters;
    const auto load = [&](int bytes) {
      ptx::load_bytes(ring.data(), source, bytes, ring.claim(bytes));
      source += bytes;
      ring.advance();
    };
#pragma unroll 1
    for (int first = 0; first < p.parts[Parameters::kExpansion].filters; first += kPieceChannels) {
#pragma unroll 1
      for (int depth = 0; depth < p.shortcut_channels + kMiddle; depth += kMiddle) load(kPieceChannels * kMiddle);
      if (p.narrow != nullptr) load(kNarrow * kPieceChannels);
    }
  }
}

template <int kMiddle, int kNarrow>
class BottleneckWarp {
 public:
  __device__ BottleneckWarp(const BottleneckParameters& p, const HopperShare<kMiddle>& share, int warp)
      : p_(p),
        share_(share),
        warp_(warp),
        slots_(share.shared + p.slots + warp * p.warp_slots * WideSlot::kBytes),
        mainloop_(share, warp),
        tail_(p.tail_ring, share.shared) {}

  __device__ __forceinline__ void compute_tiles() {
    ptx::await_previous_kernel();
#pragma unroll 1
    for (int index = share_.first_tile; index < p_.head.tiles; index += p_.head.tile_step) {
      locate(share_.tile_at(index).first_pixel + warp_ * 16 + threadIdx.x % 32 / 4 + threadIdx.x % 2 * 8);
      fetch_shortcut();
      Operand<kMiddle> middle;
      {
        int sums[kMiddle / 2] = {};
        mainloop_.multiply(sums);
        finish(Part::kHead, 0, sums, middle);
      }
      int narrow_sums[kNarrow / 2] = {};
#pragma unroll 1
      for (int first = 0; first < p_.parts[Part::kExpansion].filters; first += kSlotChannels)
        compute_slot(first, middle, narrow_sums);
      if (p_.narrow != nullptr) store_narrow(narrow_sums);
    }
  }

 private:
  using Part = BottleneckParameters::Part;
  /// For each band, the words of the upper and lower pixel's first four channels, and then of their last four.
  template <int kChannels>
  using Operand = uint32_t[kChannels / kBandChannels][4];

  __device__ bool projects() const { return p_.shortcut_channels > 0; }
  __device__ WideSlot slot(int index) const { return WideSlot(slots_ + index * WideSlot::kBytes); }

  __device__ void locate(int position) {
    const PixelGrid::Position at = p_.head.grid.position(position);
    pixels_.own = p_.head.destination.pixel(at);
    const int source =
        (at.image * p_.shortcut_height + at.y * p_.shortcut_stride) * p_.shortcut_width + at.x * p_.shortcut_stride;
    shortcut_pixels_.own = pixels_.own >= 0 ? source : -1;
    int y = at.y;
    int x = at.x;
    const bool is_kept = (p_.kept_stride.peel(y) | p_.kept_stride.peel(x)) == 0 && pixels_.own >= 0;
    kept_pixels_.own = is_kept ? (at.image * p_.kept_height + y) * p_.kept_width + x : -1;
  }

  /// A residual runs two slots ahead, and the results replace it. A projection's input lies whole after slot 0.
  __device__ void fetch_shortcut() const {
    __syncwarp();
    if (projects()) {
#pragma unroll 1
      for (int first = 0; first < p_.shortcut_channels; first += kSlotChannels)
        slot(1 + first / kSlotChannels)
            .fetch(p_.shortcut + first, p_.shortcut_pitch, shortcut_pixels_, p_.shortcut_channels - first);
    }
#pragma unroll 1
    for (int first = 0; first < 2 * kSlotChannels; first += kSlotChannels) fetch_residual(first);
  }

  __device__ void fetch_residual(int first) const {
    const int count = p_.parts[Part::kExpansion].filters - first;
    if (!projects() && count > 0)
      slot(first / kSlotChannels % 2).fetch(p_.shortcut + first, p_.shortcut_pitch, shortcut_pixels_, count);
    ptx::commit_copies();
  }

  __device__ __forceinline__ void compute_slot(int first, const Operand<kMiddle>& middle,
                                               int (&narrow_sums)[kNarrow / 2]) {
    const WideSlot own = slot(projects() ? 0 : first / kSlotChannels % 2);
    ptx::await_copies<1>();
    __syncwarp();
#pragma unroll 1
    for (int band = 0; band < 4; band += 2) {
      const int channel = first + band * kBandChannels;
      if (projects()) project(channel, own, band);
      int sums[kPieceChannels / 2];
      multiply<false>(sums, middle);
      Operand<kPieceChannels> wide;
      finish(Part::kExpansion, channel, sums, wide, [&](float* values, int own_band, const ByteGrid& grid) {
#pragma unroll
        for (int row = 0; row < 2; ++row) add_byte_residual(values, 0, row, own.get(band + own_band, row), grid);
      });
      put(wide, own, band);
      if (p_.narrow != nullptr) multiply<true>(narrow_sums, wide);
    }
    __syncwarp();
    own.flush(p_.wide + first, p_.wide_pitch, kept_pixels_, kSlotChannels);
    __syncwarp();
    fetch_residual(first + 2 * kSlotChannels);
  }

  /// Leaves a piece of the projection where the residual would be.
  __device__ __forceinline__ void project(int channel, const WideSlot& own, int first_band) {
    int sums[kPieceChannels / 2] = {};
#pragma unroll 1
    for (int first = 0; first < p_.shortcut_channels; first += kMiddle) {
      Operand<kMiddle> input;
#pragma unroll
      for (int band = 0; band < kMiddle / kBandChannels; ++band) {
        const WideSlot source = slot(1 + first / kSlotChannels + band / 4);
        const int own_band = (kMiddle < kSlotChannels ? first / kBandChannels % 4 : 0) + band % 4;
        join(source.get(own_band, 0), source.get(own_band, 1), input[band]);
      }
      multiply<true>(sums, input);
    }
    Operand<kPieceChannels> bytes;
    finish(Part::kProjection, channel, sums, bytes);
    put(bytes, own, first_band);
  }

  __device__ __forceinline__ void store_narrow(const int (&sums)[kNarrow / 2]) const {
    constexpr int kChannels = std::min(kNarrow, kSlotChannels);
    const ByteStaging<kChannels / kBandChannels> staging(slots_);
#pragma unroll
    for (int first = 0; first < kNarrow; first += kChannels) {
      Operand<kChannels> bytes;
      finish(Part::kReduction, first, sums + first / 2, bytes);
      __syncwarp();
      put(bytes, staging, 0);
      __syncwarp();
      staging.flush(p_.narrow + first, p_.narrow_pitch, pixels_, kChannels);
    }
  }

  /// sums = pixels · the next stage's filters, plus sums if `kAdds`.
  template <bool kAdds, int kSums, int kSteps>
  __device__ __forceinline__ void multiply(int (&sums)[kSums], const uint32_t (&pixels)[kSteps][4]) {
    constexpr uint32_t kLayout = ptx::swizzled_layout(kPieceChannels);
    const uint32_t filters = tail_.data() >> 4 & 0x3FFFU;
    tail_.await_data();
    if constexpr (kAdds) ptx::pin(sums);
    ptx::begin_products();
    ptx::wgmma_bytes<kAdds>(sums, pixels[0], ptx::describe_rows(filters, kLayout));
#pragma unroll
    for (int step = 1; step < kSteps; ++step) {
      const int bytes = step / 2 * 2 * kSums * kPieceChannels + step % 2 * kStepBytes;
      ptx::wgmma_bytes<true>(sums, pixels[step], ptx::describe_rows(filters + bytes / 16, kLayout));
    }
    ptx::commit_products();
    ptx::await_products<0>();
    ptx::pin(sums);
    tail_.leave();
    tail_.release();
  }

  /// Requantises the sums of `part`'s filters from `first` on.
  template <int kBands, class AddResidual = std::nullptr_t>
  __device__ __forceinline__ void finish(Part part, int first, const int* sums, uint32_t (&bytes)[kBands][4],
                                         AddResidual add_residual = nullptr) const {
    const Requantisation& requantisation = p_.parts[part].requantisation;
    const uint32_t lines =
        share_.shared + p_.parts[part].shared_lines + first * (kBandCoefficientBytes / kBandChannels);
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      float values[kBandSums];
      scale_sums(sums + band * kBandSums, lines + band * kBandCoefficientBytes, values);
      if constexpr (!std::is_null_pointer_v<AddResidual>) {
        round_before_residual(requantisation, values);
        add_residual(values, band, requantisation.residual);
      }
      add_odd_zero(requantisation, values);
      join(pack_byte_sums(values, 0, 0), pack_byte_sums(values, 0, 1), bytes[band]);
    }
  }

  static __device__ __forceinline__ void join(uint2 upper, uint2 lower, uint32_t (&words)[4]) {
    words[0] = upper.x;
    words[1] = lower.x;
    words[2] = upper.y;
    words[3] = lower.y;
  }

  template <int kBands, class Staging>
  static __device__ __forceinline__ void put(const uint32_t (&bytes)[kBands][4], const Staging& staging,
                                             int first_band) {
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i)
      staging.put(first_band + i / 2, i % 2, {bytes[i / 2][i % 2], bytes[i / 2][2 + i % 2]});
  }

  const BottleneckParameters& p_;
  const HopperShare<kMiddle>& share_;
  int warp_;
  uint32_t slots_;
  HopperMainloop<uint8_t, kMiddle> mainloop_;
  Ring tail_;
  WarpPixels pixels_;
  WarpPixels shortcut_pixels_;
  WarpPixels kept_pixels_;
};

/// A thread block is the warpgroups that multiply, and one more whose first three warps load.
template <int kMiddle, int kNarrow>
__global__ void __maxnreg__(BottleneckRegisters(kMiddle, kNarrow).at_launch)
    bottleneck_conv(const __grid_constant__ BottleneckParameters p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  constexpr BottleneckRegisters kRegisters(kMiddle, kNarrow);
  extern __shared__ __align__(1024) char memory[];
  ptx::release_next_kernel();
  const HopperShare<kMiddle> share(p.head, __shfl_sync(~0U, ptx::shared_address(memory), 0));
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  for (const BottleneckPart& part : p.parts) {
    for (int i = threadIdx.x; i < part.filters / 2; i += blockDim.x)
      fetch_coefficients(share.shared + part.shared_lines, part.lines, i);
  }
  ptx::commit_copies();
  init_rings(share);
  ptx::await_copies<0>();
  __syncthreads();

  if (warp >= p.head.multiplying_warps) {
    ptx::give_up_registers<kRegisters.loading>();
    if (!ptx::elect_one()) return;
    if (warp % 4 == 0) load_pixels<uint8_t>(share);
    if (warp % 4 == 1) load_weights<uint8_t>(share);
    if (warp % 4 == 2) load_tail_filters<kMiddle, kNarrow>(p, share);
  } else {
    ptx::take_registers<kRegisters.multiplying>();
    BottleneckWarp<kMiddle, kNarrow>(p, share, warp).compute_tiles();
  }
#else
  __trap();
#endif
}

}  // namespace convlite::cuda
