// The warpgroups' loop over one tile's blocks and taps.
//
// A lone warpgroup issues an instruction only every few cycles, and a tap of a small tile is over in a hundred. So the
// loop is compiled for each case, and nothing is decided inside it.
#pragma once

#include <variant>

#include "cuda/conv/hopper_parameters.cuh"
#include "cuda/conv/split_wgmma.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace convlite::cuda {

/// Transposed weights have a row for each channel, in panels of 64 filters.
template <class T, int kColumns, bool kTransposedWeights = false>
class HopperMainloop {
 public:
  static constexpr int kSums = kColumns / kBandChannels * kBandSums;
  using Sums = SumOf<T>[kSums];

  __device__ HopperMainloop(const HopperShare<kColumns>& share, int warp)
      : share_(share),
        p_(share.p),
        warp_(warp),
        pixels_(p_.pixel_ring, share.shared),
        weights_(p_.weight_ring, share.shared) {}

  /// Adds this thread block's part of the next tile's sum.
  __device__ __forceinline__ void multiply(Sums& sums) {
    Pending pending;
    ptx::pin(sums);
    if (p_.weights_stay) {
      weights_.await_data();
      multiply_runs<true>(sums, pending);
    } else {
      multiply_runs<false>(sums, pending);
    }
    ptx::await_products<0>();
    ptx::pin(sums);
    pixels_.release();
    weights_.release();
    if constexpr (kIsFloat) pending.finish(sums);
  }

 private:
  static constexpr bool kIsFloat = sizeof(T) == 4;
  using Pending = std::conditional_t<kIsFloat, SplitPipeline<kSums>, std::monostate>;
  // Addresses here are in units of 16 bytes, as in descriptors.
  static constexpr int kPlane = kColumns * kRowBytes / 16;
  static constexpr int kStep = kStepBytes / 16;

  /// A shared address also holds the block's rank in its cluster, which a descriptor has no room for.
  static __device__ uint32_t start_of(uint32_t address) { return address >> 4 & 0x3FFFU; }

  template <bool kWeightsStay>
  __device__ __forceinline__ void multiply_runs(Sums& sums, Pending& pending) {
    uint32_t weights = start_of(weights_.data());
    int block = share_.first_block;
#pragma unroll 1
    for (int index = 0; index < p_.run_count; ++index) {
      const BlockRun run = p_.runs[index];
      const int count = min(run.end_block, share_.end_block) - block;
      if (count <= 0) continue;
      block += count;
      if (run.steps == 4) [[likely]] {
        multiply_blocks<kWeightsStay, 4>(sums, pending, run, count, weights);
      } else if (run.steps == 2) {
        multiply_blocks<kWeightsStay, 2>(sums, pending, run, count, weights);
      } else {
        multiply_blocks<kWeightsStay, 1>(sums, pending, run, count, weights);
      }
    }
  }

  template <bool kWeightsStay, int kSteps>
  __device__ __forceinline__ void multiply_blocks(Sums& sums, Pending& pending, const BlockRun& run, int count,
                                                  uint32_t& weights) {
#pragma unroll 1
    do {
      uint32_t row_start =
          start_of(pixels_.data()) + warp_ / 4 * 64 * (kSteps == kRowSteps ? kRowBytes : p_.pixel_bytes) / 16;
      pixels_.await_data();
      int rows_left = run.tap_rows;
#pragma unroll 1
      do {
        uint32_t pixels = row_start;
        int columns_left = run.tap_columns;
#pragma unroll 1
        do {
          if constexpr (!kWeightsStay) {
            weights = start_of(weights_.data());
            weights_.await_data();
          }
          multiply_tap<kSteps>(sums, pending, pixels, weights);
          // A tap's products stay in flight, so their stages are released one tap later.
          pixels_.release();
          if constexpr (!kWeightsStay) {
            weights_.release();
            weights_.leave();
          }
          weights += kIsFloat ? 2 * kPlane : kPlane;
          pixels += p_.tap_step;
        } while (--columns_left > 0);
        row_start += p_.tap_row_step;
      } while (--rows_left > 0);
      pixels_.leave();
    } while (--count > 0);
  }

  template <int kSteps>
  __device__ __forceinline__ void multiply_tap(Sums& sums, Pending& pending, uint32_t pixels, uint32_t weights) const {
    if constexpr (kIsFloat) {
      multiply_floats<kSteps>(sums, pending, pixels, weights);
    } else {
      ptx::begin_products();
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const uint64_t left = ptx::describe_rows(
            pixels + step * kStep, kSteps == kRowSteps ? ptx::swizzled_layout(kRowBytes) : p_.pixel_layout);
        if constexpr (kTransposedWeights) {
          constexpr int kStepRows = 16 * kRowBytes / 16;
          const uint64_t right =
              ptx::describe_columns(weights + step * kStepRows, kRowSteps * kStepRows, kStepRows / 2);
          ptx::wgmma<T, false, true>(sums, left, right);
        } else {
          ptx::wgmma<T>(sums, left, ptx::describe_rows(weights + step * kStep));
        }
      }
      ptx::commit_products();
      ptx::await_products<1>();
    }
  }

  template <int kSteps>
  __device__ __forceinline__ void multiply_floats(Sums& sums, Pending& pending, uint32_t pixels,
                                                  uint32_t weights) const {
    const uint32_t row = (share_.shared & ~0x3FFFFU) + pixels * 16 + (warp_ % 4 * 16 + threadIdx.x % 16) * kRowBytes;
    pending.template start_row<kSteps>(
        sums, weights,
        [&](uint32_t (&values)[4], int step) {
          ptx::load_matrices(values, row + ((2 * step + threadIdx.x / 16 % 2) ^ (row / kRowBytes % 8)) * 16);
        },
        [&](int step) { return ptx::describe_rows(pixels + step * kStep); });
  }

  const HopperShare<kColumns>& share_;
  const HopperParameters& p_;
  int warp_;
  Ring pixels_;
  Ring weights_;
};

}  // namespace convlite::cuda
