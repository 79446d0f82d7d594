// Float32 as the exact sum of three bfloat16 *planes*, for products in which wgmma transposes its operands: it does
// that for no wider type. Six products of planes cost what three in TF32 would, and are as accurate.
#pragma once

#include "cuda/kernels/lanes.cuh"
#include "cuda/ptx/chain.cuh"

namespace convlite::cuda {

inline constexpr int kPlanes = 3;

/// The largest first. All have the sign of `value`, and are zero only if it is: so the products of an infinity with
/// another number's planes agree, and their sum is the right infinity.
__device__ inline void split_into_planes(float value, uint16_t (&planes)[kPlanes]) {
  constexpr uint32_t kSign = 0x80000000U;
  constexpr uint32_t kKept = 0xFFFF0000U;
  constexpr uint32_t kLeast = 0x00010000U;
  const uint32_t sign = __float_as_uint(value) & kSign;
  float rest = isnan(value) ? __uint_as_float(~kSign) : fabsf(value);
#pragma unroll
  for (uint16_t& plane : planes) {
    const uint32_t bits = __float_as_uint(rest) & kKept;
    plane = uint16_t((max(bits, value == 0 ? 0 : kLeast) | sign) >> 16);
    rest = isfinite(rest) ? rest - __uint_as_float(bits) : 0;
  }
}

/// From a channels-last tensor to [plane][pixel][channel], with the channels padded to whole vectors.
struct PlaneSplit {
  using Vector = Lanes<uint16_t>;
  static constexpr int kLanes = kVectorLanes<uint16_t>;

  explicit PlaneSplit(const Operand& tensor)
      : pitch(tensor.pixel_pitch()),
        channels(int(tensor.shape[1])),
        pixel_vectors(ceil_div(channels, kLanes)),
        plane_vectors(tensor.shape.count() / channels * pixel_vectors.value) {}

  int64_t bytes() const { return kPlanes * plane_vectors * int64_t(sizeof(Vector)); }

  int64_t pitch;
  int channels;
  WideDivisor pixel_vectors;
  int64_t plane_vectors;
  const float* source = nullptr;
  uint16_t* target = nullptr;
};

static __global__ void __launch_bounds__(kBlockSize) split_planes_kernel(const __grid_constant__ PlaneSplit p) {
  constexpr int kLanes = PlaneSplit::kLanes;
  const int64_t index = thread_number();
  int64_t pixel = index;
  const int channel = int(p.pixel_vectors.peel(pixel)) * kLanes;
  ptx::join_chain();
  if (index >= p.plane_vectors) return;
  const auto values = Access{1, true}.load<kLanes>(p.source + pixel * p.pitch + channel, p.channels - channel);
  uint16_t planes[kLanes][kPlanes];
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) split_into_planes(values[lane], planes[lane]);
#pragma unroll
  for (int plane = 0; plane < kPlanes; ++plane) {
    PlaneSplit::Vector::of([&](int lane) {
      return planes[lane][plane];
    }).store(p.target + (plane * p.plane_vectors + index) * kLanes);
  }
}

}  // namespace convlite::cuda
