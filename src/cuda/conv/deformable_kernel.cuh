// Deformable convolution on Hopper: the dense kernel, with warps that gather and blend its pixels in place of TMA.
//
// A thread block is a warpgroup that multiplies, `kGatheringTeams` warpgroups that fill the stages of pixels in turn,
// and a last one of which one thread loads the weights. A gathering warp makes the same 16 rows of all its stages.
#pragma once

#include "cuda/conv/hopper_kernel.cuh"
#include "cuda/conv/windows.cuh"

namespace convlite::cuda {

inline constexpr int kGatheringTeams = 3;
inline constexpr int kDeformableThreads = (kGatheringTeams + 2) * 128;
inline constexpr int kRowVectors = kRowBytes / kVectorAlignment;
/// A warp's samples of one slice: 16 rows of two stages.
inline constexpr int kWarpSampleBytes = 32 * sizeof(BilinearSample);

struct DeformableParameters {
  HopperParameters dense;
  Deformation deformation;
  DeviceAxis rows;
  DeviceAxis columns;
  Divisor taps;
  Divisor window_width;
  const void* input;
  uint32_t pitch_bytes;
  int slice_shift;  ///< A row's vectors share their offsets in *slices* of 2 to this power.
  int samples;      ///< Where shared memory has them, as [gathering warp][slice][stage][row].
};

template <class T>
struct DeformableRegisters {
  static constexpr int kLaunched = 96;
  static constexpr int kMultiplying = sizeof(T) == 4 ? 168 : 120;
  static constexpr int kGathering = sizeof(T) == 4 ? 96 : 112;
  static constexpr int kLoading = 24;
  static_assert(kMultiplying + kGatheringTeams * kGathering + kLoading <= (kGatheringTeams + 2) * kLaunched);
};

/// Works out where one row of a tile samples.
template <class T>
class Sampler {
 public:
  /// As they are loaded, so that nothing waits for them before they are needed.
  struct Shift {
    T y;
    T x;
    T mask;
  };

  /// Rows past the end repeat the last, so that no branch surrounds the loads.
  __device__ Sampler(const DeformableParameters& p, int pixel, int first_channel)
      : p_(p), first_channel_(first_channel) {
    const auto [image, y, x] = p.dense.grid.position(min(pixel, p.dense.destination.pixels - 1));
    const auto own = [&, image = image, y = y, x = x](const StridedFloats& tensor) {
      return static_cast<const T*>(tensor.data) + tensor.offset(uint32_t(image), 0, uint32_t(y), uint32_t(x));
    };
    offsets_ = own(p.deformation.offsets);
    mask_ = p.deformation.mask.data != nullptr ? own(p.deformation.mask) : offsets_;
    corner_ = {p.columns.source(x, 0), p.rows.source(y, 0)};
    first_pixel_ = image * p.rows.extent * p.columns.extent;
  }

  __device__ Shift load(int block, int slice) const {
    const Deformation& from = p_.deformation;
    const int tap = p_.taps.peel(block);
    const int channel = (block * kRowVectors + (slice << p_.slice_shift)) * kVectorLanes<T>;
    const uint32_t index =
        from.group_channels.quotient(first_channel_ + min(channel, p_.dense.group_channels - 1)) * from.taps + tap;
    const T* const offset = offsets_ + 2 * index * from.offsets.strides[1];
    return {offset[0], offset[from.offsets.strides[1]], mask_[index * from.mask.strides[1]]};
  }

  __device__ void store(uint32_t target, int block, const Shift& shift) const {
    int down = p_.taps.peel(block);
    const int across = p_.window_width.peel(down);
    const float mask = p_.deformation.mask.data != nullptr ? float(shift.mask) : 1;
    Deformation::sample(p_.rows, p_.columns, corner_.y + down * p_.rows.dilation,
                        corner_.x + across * p_.columns.dilation, {float(shift.y), float(shift.x), mask})
        .store(target, first_pixel_);
  }

 private:
  const DeformableParameters& p_;
  const T* offsets_;
  const T* mask_;  // Without one, any readable address: its strides are then zeros.
  int2 corner_;
  int first_pixel_;
  int first_channel_;
};

/// One warp. It samples for two stages at once, one on each half of its lanes. Then eight lanes make a row, and so read
/// one whole line of the cache for each corner.
template <class T, int kColumns>
class Gatherer {
 public:
  /// `warp` counts the gathering ones.
  __device__ Gatherer(const DeformableParameters& p, const HopperShare<kColumns>& share, int warp)
      : p_(p),
        share_(share),
        ring_(p.dense.pixel_ring, share.shared),
        team_(warp / 4),
        first_row_(warp % 4 * kRows),
        samples_(share.shared + p.samples + warp * slices() * kWarpSampleBytes) {}

  __device__ __forceinline__ void fill_stages() {
    for (int i = 0; i < team_; ++i) ring_.advance();
    int block = share_.first_block + team_;
#pragma unroll 1
    for (int index = share_.first_tile; index < p_.dense.tiles; index += p_.dense.tile_step) {
      block = fill_tile(index, block) - (share_.end_block - share_.first_block);
    }
  }

 private:
  static constexpr int kRows = 16;
  static constexpr int kPassRows = 32 / kRowVectors;
  static constexpr int kPasses = kRows / kPassRows;

  __device__ int slices() const { return kRowVectors >> p_.slice_shift; }

  /// From `block` on. Returns the team's next block, which lies past the tile's end.
  __device__ __forceinline__ int fill_tile(int index, int block) {
    const auto tile = share_.tile_at(index);
    const int lane = threadIdx.x % 32;
    const int first_channel = tile.group * p_.dense.group_channels;
    const Sampler<T> sampler(p_, tile.first_pixel + first_row_ + lane % kRows, first_channel);
    const auto own_block = [&](int first) { return min(first + lane / kRows * kGatheringTeams, share_.end_block - 1); };
    if (index == share_.first_tile) ptx::await_previous_kernel();
    auto shift = sampler.load(own_block(block), 0);
#pragma unroll 1
    while (block < share_.end_block) {
#pragma unroll 1
      for (int slice = 0; slice < slices(); ++slice) {
        if (slice > 0) shift = sampler.load(own_block(block), slice);
        sampler.store(samples_ + slice * kWarpSampleBytes + lane * sizeof(BilinearSample), own_block(block), shift);
      }
      __syncwarp();
      shift = sampler.load(own_block(block + 2 * kGatheringTeams), 0);
#pragma unroll 1
      for (int half = 0; half < 2 && block < share_.end_block; ++half, block += kGatheringTeams)
        gather(block, first_channel, samples_ + half * kRows * sizeof(BilinearSample));
    }
    return block;
  }

  __device__ __forceinline__ void gather(int block, int first_channel, uint32_t samples) {
    const int vector = threadIdx.x % kRowVectors;
    const int row = threadIdx.x % 32 / kRowVectors;
    const int channel = (p_.taps.quotient(block) * kRowVectors + vector) * kVectorLanes<T>;
    const T* const first = static_cast<const T*>(p_.input) + (first_channel + channel);
    const auto sample = [&](int pass) {
      return samples + (vector >> p_.slice_shift) * kWarpSampleBytes +
             (pass * kPassRows + row) * sizeof(BilinearSample);
    };
    SampledVector<T> vectors[kPasses];
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass)
      vectors[pass].load(sample(pass), first, p_.pitch_bytes, channel < p_.dense.group_channels);
    ring_.await_room();
    const uint32_t target = ring_.data() + (first_row_ + row) * kRowBytes + (vector ^ row) * 16;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      // The swizzle moves every other pass by half a row.
      ptx::store_shared((target ^ pass % 2 * kRowBytes / 2) + pass * kPassRows * kRowBytes,
                        vectors[pass].blend(sample(pass)));
    }
    ring_.publish();
#pragma unroll
    for (int i = 0; i < kGatheringTeams; ++i) ring_.advance();
  }

  const DeformableParameters& p_;
  const HopperShare<kColumns>& share_;
  Ring ring_;
  int team_;
  int first_row_;
  uint32_t samples_;
};

template <class T, int kColumns>
__global__ void __launch_bounds__(kDeformableThreads, 1)
    deformable_conv(const __grid_constant__ DeformableParameters parameters) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using Registers = DeformableRegisters<T>;
  extern __shared__ __align__(1024) char memory[];
  const HopperParameters& p = parameters.dense;
  ptx::release_next_kernel();
  const HopperShare<kColumns> share(p, __shfl_sync(~0U, ptx::shared_address(memory), 0));
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  init_rings(share, 4);
  __syncthreads();
  const bool is_split = p.split.value > 1;
  if (is_split) ptx::arrive_in_cluster();

  if (warp < 4) {
    ptx::take_registers<Registers::kMultiplying>();
    if (!p.weights_are_constant) ptx::await_previous_kernel();
    is_split ? HopperWarp<T, kColumns>(share, warp).compute_split_tile()
             : HopperWarp<T, kColumns>(share, warp).compute_tiles();
  } else if (warp < 4 + 4 * kGatheringTeams) {
    if constexpr (Registers::kGathering > Registers::kLaunched) ptx::take_registers<Registers::kGathering>();
    Gatherer<T, kColumns>(parameters, share, warp - 4).fill_stages();
    if (is_split) ptx::await_cluster();
  } else {
    ptx::give_up_registers<Registers::kLoading>();
    if (warp % 4 == 0 && ptx::elect_one()) load_weights<T>(share);
    __syncwarp();
    if (is_split) ptx::await_cluster();
  }
#else
  __trap();
#endif
}

}  // namespace convlite::cuda
