// The few elements that one thread works on: a 16-byte vector where the operands allow, else strided scalars.
#pragma once

#include "cuda/kernels/loop.cuh"
#include "cuda/runtime/numbers.cuh"

namespace convlite::cuda {

template <class T, int kCount = kVectorLanes<T>>
struct alignas(sizeof(T) * kCount) Lanes {
  T values[kCount];

  __device__ static Lanes filled(T value) {
    Lanes result;
#pragma unroll
    for (T& each : result.values) each = value;
    return result;
  }
  /// The built-in type of the same size, through which the lanes move in one instruction.
  using Bits = std::conditional_t<
      sizeof values == 16, uint4,
      std::conditional_t<sizeof values == 8, uint2, std::conditional_t<sizeof values == 4, uint32_t, uint16_t>>>;
  __device__ static Lanes load(const T* from) { return bit_copy<Lanes>(*reinterpret_cast<const Bits*>(from)); }
  __device__ void store(T* to) const { *reinterpret_cast<Bits*>(to) = bit_copy<Bits>(*this); }

  template <class To>
  __device__ Lanes<To, kCount> as() const {
    Lanes<To, kCount> result;
#pragma unroll
    for (int i = 0; i < kCount; ++i) result.values[i] = To(values[i]);
    return result;
  }

 private:
  template <class To, class From>
  __device__ static To bit_copy(const From& from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
  }
};

/// How the lanes lie in one operand.
struct Access {
  int64_t stride = 0;
  bool vector = false;  ///< Adjacent and aligned.

  /// Lanes from `count` on are `padding`.
  template <int kCount, class T>
  __device__ Lanes<T, kCount> load(const T* from, int count, T padding = T{}) const {
    if (vector && count >= kCount) return Lanes<T, kCount>::load(from);
    return gather<kCount>(from, count, padding);
  }
  template <int kCount, class T>
  __device__ Lanes<T, kCount> gather(const T* from, int count, T padding) const {
    Lanes<T, kCount> result;
#pragma unroll
    for (int i = 0; i < kCount; ++i, from += stride) result.values[i] = i < count ? *from : padding;
    return result;
  }
  template <int kCount, class T>
  __device__ void store(T* to, int count, const Lanes<T, kCount>& lanes) const {
    if (vector && count >= kCount) return lanes.store(to);
#pragma unroll
    for (int i = 0; i < kCount; ++i, to += stride) {
      if (i < count) *to = lanes.values[i];
    }
  }
};

inline bool is_aligned_for(const Operand& operand, int lanes) {
  return operand.alignment % byte_size(operand.dtype, lanes) == 0;
}

/// Cuts a nest's last axis into chunks of at most `lanes` elements, one for each thread. If every operand can be read
/// as vectors, a chunk's elements are adjacent. If not, chunks interleave, so that a warp's accesses still are.
template <int kOperands>
struct Chunks {
  Chunks() = default;
  Chunks(Nest<kOperands> nest, const std::array<const Operand*, kOperands>& operands, int lanes) {
    const int last = nest.shape.rank() - 1;
    const int64_t length = nest.shape[last];
    const int64_t chunks = ceil_div(length, lanes);
    bool adjacent = true;
    for (int k = 0; k < kOperands; ++k) {
      access[k] = {nest.strides[k][last], nest.has_vectors(k, lanes) && is_aligned_for(*operands[k], lanes)};
      adjacent = adjacent && (access[k].vector || access[k].stride == 0 || chunks == 1);
    }
    for (int k = 0; k < kOperands; ++k) {
      if (adjacent) {
        nest.strides[k][last] *= lanes;
      } else {
        access[k] = {access[k].stride * chunks, false};
      }
    }
    long_chunks = adjacent ? length / lanes : length % chunks;
    short_count = int(adjacent ? length % lanes : length / chunks);
    long_count = adjacent ? lanes : short_count + 1;
    nest.shape[last] = chunks;
    loop = Loop(nest);
  }

  /// The number of elements in the chunk at a position of `loop`.
  __device__ int count_at(const typename Loop<kOperands>::Position& position) const {
    return position.innermost < long_chunks ? long_count : short_count;
  }

  int64_t long_chunks = 0;
  int long_count = 0;
  int short_count = 0;
  Access access[kOperands];
  Loop<kOperands> loop;
};

}  // namespace convlite::cuda
