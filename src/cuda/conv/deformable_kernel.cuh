// Deformable convolution on Hopper: the dense kernel, with warps that gather and blend its pixels in place of TMA.
//
// A thread block is five warpgroups. One or two *sharers* multiply the same pixels, each by its own tile of filters.
// The next are *teams* that fill the stages of pixels in turn: a warp makes the same 16 rows of all its stages. Of the
// last warpgroup, one thread for each sharer loads weights.
#pragma once

#include "cuda/conv/hopper_kernel.cuh"
#include "cuda/conv/windows.cuh"

namespace convlite::cuda {

inline constexpr int kDeformableWarpgroups = 5;
inline constexpr int kMostSharers = 2;
constexpr int gathering_teams(int sharers) { return kDeformableWarpgroups - 1 - sharers; }

inline constexpr int kRowVectors = kRowBytes / kVectorAlignment;
/// A warp's samples of one slice: 16 rows of two stages.
inline constexpr int kWarpSampleBytes = 32 * sizeof(BilinearSample);

struct DeformableParameters {
  HopperParameters dense[kMostSharers];  ///< They differ only in their parts of shared memory.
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

template <class Element, int kColumns_, int kSharers_>
struct DeformableConfig {
  using T = Element;
  static constexpr int kColumns = kColumns_;
  static constexpr int kSharers = kSharers_;
  static constexpr int kTeams = gathering_teams(kSharers);

  static constexpr int kLaunchedRegisters = 96;
  static constexpr int kLoadingRegisters = 24;
  static constexpr int kMultiplyingRegisters = sizeof(T) == 2 ? 120 : kSharers == 1 ? 168 : 152;
  static constexpr int kGatheringRegisters =
      (kDeformableWarpgroups * kLaunchedRegisters - kLoadingRegisters - kSharers * kMultiplyingRegisters) / kTeams / 8 *
      8;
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
    const auto [image, y, x] = p.dense[0].grid.position(min(pixel, p.dense[0].destination.pixels - 1));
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
        from.group_channels.quotient(first_channel_ + min(channel, p_.dense[0].group_channels - 1)) * from.taps + tap;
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
template <class Config>
class Gatherer {
 public:
  using Share = HopperShare<Config::kColumns>;

  /// `warp` counts the gathering ones.
  __device__ Gatherer(const DeformableParameters& p, const Share& share, int warp)
      : p_(p),
        share_(share),
        ring_(p.dense[0].pixel_ring, share.shared),
        team_(warp / 4),
        first_row_(warp % 4 * kRows),
        samples_(share.shared + p.samples + warp * slices() * kWarpSampleBytes) {}

  __device__ __forceinline__ void fill_stages() {
    for (int i = 0; i < team_; ++i) ring_.advance();
    int block = share_.first_block + team_;
#pragma unroll 1
    for (int index = share_.first_tile; index < p_.dense[0].tiles; index += p_.dense[0].tile_step) {
      block = fill_tile(index, block) - (share_.end_block - share_.first_block);
    }
  }

 private:
  using T = typename Config::T;
  static constexpr int kRows = 16;
  static constexpr int kPassRows = 32 / kRowVectors;
  static constexpr int kPasses = kRows / kPassRows;
  static constexpr int kPassesInFlight =
      Config::kGatheringRegisters >= Config::kLaunchedRegisters ? kPasses : kPasses / 2;

  __device__ int slices() const { return kRowVectors >> p_.slice_shift; }

  /// From `block` on. Returns the team's next block, which lies past the tile's end.
  __device__ __forceinline__ int fill_tile(int index, int block) {
    const auto tile = share_.tile_at(index);
    const int lane = threadIdx.x % 32;
    const int first_channel = tile.group * p_.dense[0].group_channels;
    const Sampler<T> sampler(p_, tile.first_pixel + first_row_ + lane % kRows, first_channel);
    const auto own_block = [&](int first) { return min(first + lane / kRows * Config::kTeams, share_.end_block - 1); };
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
      shift = sampler.load(own_block(block + 2 * Config::kTeams), 0);
#pragma unroll 1
      for (int half = 0; half < 2 && block < share_.end_block; ++half, block += Config::kTeams)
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
    const auto fetch = [&](int pass) {
      vectors[pass].load(sample(pass), first, p_.pitch_bytes, channel < p_.dense[0].group_channels);
    };
#pragma unroll
    for (int pass = 0; pass < kPassesInFlight; ++pass) fetch(pass);
    ring_.await_room();
    const uint32_t target = ring_.data() + (first_row_ + row) * kRowBytes + (vector ^ row) * 16;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      // The swizzle moves every other pass by half a row.
      ptx::store_shared((target ^ pass % 2 * kRowBytes / 2) + pass * kPassRows * kRowBytes,
                        vectors[pass].blend(sample(pass)));
      if (pass + kPassesInFlight < kPasses) fetch(pass + kPassesInFlight);
    }
    ring_.publish();
#pragma unroll
    for (int i = 0; i < Config::kTeams; ++i) ring_.advance();
  }

  const DeformableParameters& p_;
  const Share& share_;
  Ring ring_;
  int team_;
  int first_row_;
  uint32_t samples_;
};

template <class Config>
__global__ void __launch_bounds__(kDeformableWarpgroups * 128, 1)
    deformable_conv(const __grid_constant__ DeformableParameters p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  using T = typename Config::T;
  constexpr int kSharers = Config::kSharers;
  extern __shared__ __align__(1024) char memory[];
  ptx::release_next_kernel();
  const uint32_t shared = __shfl_sync(~0U, ptx::shared_address(memory), 0);
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  const auto share_of = [&](int sharer) {
    HopperShare<Config::kColumns> share(p.dense[sharer % kSharers], shared);
    share.first_tile = share.first_tile * kSharers + sharer % kSharers;
    return share;
  };
  if (threadIdx.x < kBarrierBytes / kBarrierPairBytes) {
    const RingLayout& pixels = p.dense[0].pixel_ring;
    const bool is_for_pixels = threadIdx.x < pixels.stages;
    const int team = 4 * pixels.warp_arrivals();
    Ring::init_pair(shared + threadIdx.x * kBarrierPairBytes, is_for_pixels ? team * kSharers : 4,
                    is_for_pixels ? team : 1);
    ptx::publish_barriers();
  }
  __syncthreads();
  const bool is_split = kSharers == 1 && p.dense[0].split.value > 1;
  if (is_split) join_cluster(share_of(0));

  if (warp < 4 * kSharers) {
    ptx::take_registers<Config::kMultiplyingRegisters>();
    const auto share = share_of(warp / 4);
    if (!share.p.weights_are_constant) ptx::await_previous_kernel();
    is_split ? HopperWarp<T, Config::kColumns>(share, warp % 4).compute_split_tile()
             : HopperWarp<T, Config::kColumns>(share, warp % 4).compute_tiles();
  } else if (warp < 4 * (kSharers + Config::kTeams)) {
    constexpr int kRegisters = Config::kGatheringRegisters;
    if constexpr (kRegisters > Config::kLaunchedRegisters) ptx::take_registers<kRegisters>();
    if constexpr (kRegisters < Config::kLaunchedRegisters) ptx::give_up_registers<kRegisters>();
    Gatherer<Config>(p, share_of(0), warp - 4 * kSharers).fill_stages();
    if (is_split) ptx::await_cluster();
  } else {
    ptx::give_up_registers<Config::kLoadingRegisters>();
    if (warp % 4 < kSharers && ptx::elect_one()) load_weights<T>(share_of(warp % 4));
    __syncwarp();
    if (is_split) ptx::await_cluster();
  }
#else
  __trap();
#endif
}

}  // namespace convlite::cuda
