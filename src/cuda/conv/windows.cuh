// Where a convolution's taps fall in its input, on the device.
#pragma once

#include "cuda/conv/shape.hpp"
#include "cuda/ptx/shared.cuh"
#include "cuda/runtime/divisor.hpp"
#include "cuda/runtime/numbers.cuh"

namespace convlite::cuda {

/// Calls `visit` with a zero of the type in which a convolution multiplies.
template <class Visit>
auto visit_operand(DType dtype, Visit visit) {
  return dtype == DType::U8 ? visit(uint8_t{}) : visit_float(dtype, visit);
}

struct DeviceAxis {
  DeviceAxis() = default;
  DeviceAxis(const ops::WindowAxis& axis, int input)
      : extent(input),
        size(int(axis.size)),
        stride(int(axis.stride)),
        dilation(int(axis.dilation)),
        pad(int(axis.pad_begin)) {}

  __device__ int source(int output, int tap) const { return output * stride - pad + tap * dilation; }
  __device__ bool holds(int position) const { return unsigned(position) < unsigned(extent); }

  int extent;  ///< Of the input.
  int size;
  int stride;
  int dilation;
  int pad;
};

/// An operand of up to four axes with any strides, and any float or 8-bit type.
struct StridedFloats {
  StridedFloats() = default;
  explicit StridedFloats(const Operand& operand) : dtype(operand.dtype) {
    std::copy_n(operand.strides.begin(), std::min(operand.strides.rank(), 4), strides);
  }

  __device__ int64_t offset(int64_t i, int64_t j = 0, int64_t k = 0, int64_t l = 0) const {
    return i * strides[0] + j * strides[1] + k * strides[2] + l * strides[3];
  }
  __device__ float at(int64_t i, int64_t j = 0, int64_t k = 0, int64_t l = 0) const {
    return element(offset(i, j, k, l));
  }
  __device__ float element(int64_t index) const {
    if (dtype == DType::I8) return static_cast<const int8_t*>(data)[index];
    return dtype == DType::U8 ? static_cast<const uint8_t*>(data)[index] : load_float(data, dtype, index);
  }

  const void* data = nullptr;
  DType dtype = DType::F32;
  int64_t strides[4] = {};
};

/// The four pixels around a deformed tap, with the mask in their weights. Those outside the input have no index.
struct BilinearSample {
  int pixels[4];  ///< y·width + x, or -1.
  float weights[4];

  /// Into shared memory, with the pixels counted on from `first_pixel`.
  __device__ void store(uint32_t target, int first_pixel) const {
    const auto index = [&](int corner) { return uint32_t(pixels[corner] + (pixels[corner] >= 0 ? first_pixel : 0)); };
    ptx::store_shared(target, {index(0), index(1), index(2), index(3)});
    ptx::store_shared(target + sizeof pixels, pack<float>(weights));
  }
};

/// One vector of channels at each pixel of the `BilinearSample` that lies at the shared address `sample`.
template <class T>
struct SampledVector {
  /// Zeros unless it `exists`. `first` points to those channels of pixel 0.
  template <class Pitch>
  __device__ __forceinline__ void load(uint32_t sample, const T* first, Pitch pitch_bytes, bool exists) {
    const uint4 four = ptx::load_shared(sample);
    const uint32_t pixels[] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (int i = 0; i < 4; ++i)
      corners[i] = ptx::load_global_if<uint4>(exists && int(pixels[i]) >= 0,
                                              reinterpret_cast<const char*>(first) + uint64_t(pixels[i]) * pitch_bytes);
  }

  __device__ __forceinline__ uint4 blend(uint32_t sample) const {
    float weights[4];
    unpack<float>(ptx::load_shared(sample + sizeof(BilinearSample::pixels)), weights);
    float sums[kVectorLanes<T>] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float v[kVectorLanes<T>];
      unpack<T>(corners[i], v);
#pragma unroll
      for (int lane = 0; lane < kVectorLanes<T>; ++lane) sums[lane] += weights[i] * v[lane];
    }
    return pack<T>(sums);
  }

  uint4 corners[4];
};

struct Deformation {
  Deformation() = default;
  Deformation(const Problem& problem, const ConvShape& shape)
      : offsets(problem.input(ops::kOffset)),
        mask(problem.input(ops::kMask)),
        taps(shape.taps()),
        group_channels(int(problem.input(ops::kInput).shape[1] / (problem.input(ops::kOffset).shape[1] / (2 * taps)))) {
  }

  void bind(const Call& call) {
    offsets.data = call.input(ops::kOffset);
    mask.data = call.input(ops::kMask);
  }

  struct Shift {
    float y;
    float x;
    float mask;
  };
  /// For `tap` of the window of output (image, y, x), on input channel `channel`. Both tensors have the type `T`.
  template <class T>
  __device__ Shift shift(int image, int y, int x, int channel, int tap) const {
    const int index = group_channels.quotient(channel) * taps + tap;
    const T* offset = static_cast<const T*>(offsets.data) + offsets.offset(image, 2 * index, y, x);
    return {float(offset[0]), float(offset[offsets.strides[1]]),
            mask.data != nullptr ? float(static_cast<const T*>(mask.data)[mask.offset(image, index, y, x)]) : 1};
  }

  /// The whole part of a shift is kept apart from its fraction, which a sum in float would round.
  static __device__ BilinearSample sample(const DeviceAxis& rows, const DeviceAxis& columns, int y, int x,
                                          const Shift& shift) {
    const bool is_near = fabsf(shift.y) < 1e9F && fabsf(shift.x) < 1e9F;
    const float whole_y = floorf(is_near ? shift.y : 0);
    const float whole_x = floorf(is_near ? shift.x : 0);
    BilinearSample result;
#pragma unroll
    for (int corner = 0; corner < 4; ++corner) {
      const int row = y + int(whole_y) + corner / 2;
      const int column = x + int(whole_x) + corner % 2;
      const bool inside = is_near && rows.holds(row) && columns.holds(column);
      const float share_y = corner / 2 != 0 ? shift.y - whole_y : 1 - (shift.y - whole_y);
      const float share_x = corner % 2 != 0 ? shift.x - whole_x : 1 - (shift.x - whole_x);
      result.pixels[corner] = inside ? row * columns.extent + column : -1;
      result.weights[corner] = inside ? share_y * share_x * shift.mask : 0;
    }
    return result;
  }

  StridedFloats offsets;
  StridedFloats mask;
  int taps;
  Divisor group_channels;
};

}  // namespace convlite::cuda
