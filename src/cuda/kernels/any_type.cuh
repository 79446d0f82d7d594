// Elements whose type is only known at run time, widened to float64 or int64. One kernel then serves every type.
#pragma once

#include "cuda/kernels/loop.cuh"
#include "cuda/runtime/numbers.cuh"
#include "ops/elementwise.hpp"

namespace convlite::cuda {

/// Memory of any type. Offsets count elements. It converts as `ops::Copy` does, and cannot write the 4-bit types.
struct AnyArray {
  void* data = nullptr;
  DType dtype = DType::F32;

  /// For the integer types and bool.
  __device__ int64_t integer(int64_t offset) const {
    switch (dtype) {
      case DType::U4:
        return (at<uint8_t>(offset >> 1) >> (offset & 1) * 4) & 15;
      case DType::I4:
        return int8_t(at<uint8_t>(offset >> 1) << (~offset & 1) * 4) >> 4;
      case DType::Bool:
        return at<uint8_t>(offset) != 0 ? 1 : 0;
      case DType::U8:
        return at<uint8_t>(offset);
      case DType::I8:
        return at<int8_t>(offset);
      case DType::U16:
        return at<uint16_t>(offset);
      case DType::I16:
        return at<int16_t>(offset);
      case DType::U32:
        return at<uint32_t>(offset);
      case DType::I32:
        return at<int32_t>(offset);
      default:
        return at<int64_t>(offset);
    }
  }
  __device__ double real(int64_t offset) const {
    if (dtype == DType::F64) return at<double>(offset);
    if (is_float(dtype)) return load_float(data, dtype, offset);
    return dtype == DType::U64 ? double(at<uint64_t>(offset)) : double(integer(offset));
  }

  /// For the integer types and bool.
  __device__ void set_integer(int64_t offset, int64_t value) const {
    if (dtype == DType::Bool) {
      at<uint8_t>(offset) = value != 0 ? 1 : 0;
    } else if (dtype == DType::U8 || dtype == DType::I8) {
      at<uint8_t>(offset) = uint8_t(value);
    } else if (dtype == DType::U16 || dtype == DType::I16) {
      at<uint16_t>(offset) = uint16_t(value);
    } else if (dtype == DType::U32 || dtype == DType::I32) {
      at<uint32_t>(offset) = uint32_t(value);
    } else {
      at<int64_t>(offset) = value;
    }
  }
  __device__ void set_real(int64_t offset, double value) const {
    if (dtype == DType::F64) {
      at<double>(offset) = value;
    } else if (is_float(dtype)) {
      set_float(offset, float(value));
    } else {
      set_integer(offset, dtype == DType::Bool ? int64_t(value != 0) : saturated(value));
    }
  }
  __device__ void assign(int64_t offset, const AnyArray& source, int64_t source_offset) const {
    if (is_float(dtype) || is_float(source.dtype)) return set_real(offset, source.real(source_offset));
    set_integer(offset, source.integer(source_offset));
  }
  /// For float32 and the 16-bit floats.
  __device__ void set_float(int64_t offset, float value) const {
    if (dtype == DType::F32) {
      at<float>(offset) = value;
    } else if (dtype == DType::F16) {
      at<f16>(offset) = f16(value);
    } else {
      at<bf16>(offset) = bf16(value);
    }
  }

  /// The integer of this type that a float becomes.
  __device__ int64_t saturated(double value) const {
    if (isnan(value)) return 0;
    if (dtype == DType::U64) return int64_t(__double2ull_rz(value));
    const int64_t whole = __double2ll_rz(value);
    if (dtype == DType::I64) return whole;
    const int bits = dtype == DType::U4 || dtype == DType::I4     ? 4
                     : dtype == DType::U8 || dtype == DType::I8   ? 8
                     : dtype == DType::U16 || dtype == DType::I16 ? 16
                                                                  : 32;
    const int64_t lowest = is_signed_integer(dtype) ? -(int64_t{1} << (bits - 1)) : 0;
    const int64_t highest = lowest + (int64_t{1} << bits) - 1;
    return whole < lowest ? lowest : whole > highest ? highest : whole;
  }

 private:
  template <class T>
  __device__ T& at(int64_t offset) const {
    return static_cast<T*>(data)[offset];
  }
};

/// Add, Mul, Min or Max, which reductions and scatters use too.
__device__ inline double fold(ops::Binary::Kind kind, double a, double b) {
  if (kind == ops::Binary::Kind::Add) return a + b;
  if (kind == ops::Binary::Kind::Mul) return a * b;
  return isnan(b) || (kind == ops::Binary::Kind::Min ? b < a : b > a) ? b : a;
}

__device__ inline bool is_less(uint64_t a, uint64_t b, bool is_signed) {
  return is_signed ? int64_t(a) < int64_t(b) : a < b;
}

__device__ inline uint64_t fold(ops::Binary::Kind kind, uint64_t a, uint64_t b, bool is_signed) {
  if (kind == ops::Binary::Kind::Add) return a + b;
  if (kind == ops::Binary::Kind::Mul) return a * b;
  return is_less(b, a, is_signed) == (kind == ops::Binary::Kind::Min) ? b : a;
}

/// Lines along one axis, each for a thread, or for a warp where lines are long and either dense or few.
struct Walk {
  enum Role : int { kInput, kOutput };

  Walk(const Operand& input, const Operand& output, int axis)
      : length(input.shape[axis]),
        input_stride(input.strides[axis]),
        output_stride(output.strides[axis]),
        lines(Nest<2>{input.shape.with(axis, 1), {input.strides, output.strides}}.simplified()) {
    constexpr int64_t kManyLines = 1 << 14;
    width = length >= kWarpSize && (std::abs(input_stride) == 1 || lines.count < kManyLines) ? kWarpSize : 1;
  }

  LaunchShape launch_shape() const { return thread_for_each(lines.count * width); }

  struct Walker {
    int64_t input;  ///< The line's offset, in the output too.
    int64_t output;
    int lane;
    bool exists;
  };
  __device__ Walker walker() const {
    const int64_t number = width == 1 ? thread_number() : thread_number() / kWarpSize;
    const auto line = lines.at(number);
    return {line.offsets[kInput], line.offsets[kOutput], int(threadIdx.x) & (width - 1), number < lines.count};
  }

  int64_t length;
  int64_t input_stride;
  int64_t output_stride;
  int width;  ///< Threads for each line.
  Loop<2> lines;
};

}  // namespace convlite::cuda
