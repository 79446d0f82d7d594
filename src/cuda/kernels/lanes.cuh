// The few elements that one thread works on: a 16-byte vector where the operands allow, else strided scalars.
#pragma once

#include "cuda/kernels/loop.cuh"
#include "cuda/runtime/numbers.cuh"

namespace convlite::cuda {

/// `from` is a copy, because bytes taken straight from device memory would be loaded one at a time.
template <class To, class From>
__device__ To bits_of(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);  // NOLINT(bugprone-undefined-memory-manipulation): CUDA's pairs are plain bits
  return to;
}

/// Narrow elements are kept packed in words. Otherwise each load would be followed by instructions that take it apart,
/// and the next load would wait for them.
template <class T, int kCount = kVectorLanes<T>>
struct alignas(std::min<size_t>(sizeof(T) * kCount, kVectorAlignment)) Lanes {
  using Word = std::conditional_t<sizeof(T) >= 4, T, std::conditional_t<sizeof(T) * kCount >= 4, uint32_t, uint16_t>>;
  static constexpr int kInWord = sizeof(Word) / sizeof(T);  // NOLINT(bugprone-sizeof-expression)
  Word values[kCount / kInWord];

  /// Lane i is `make(i)`.
  template <class Make>
  __device__ static Lanes of(Make make) {
    Lanes result{};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (kInWord == 1) {
        result.values[i] = make(i);
      } else {
        result.values[i / kInWord] |= Word(bits_of<Bits>(T(make(i)))) << i % kInWord * 8 * sizeof(T);
      }
    }
    return result;
  }
  __device__ static Lanes filled(T value) {
    return of([&](int) { return value; });
  }

  __device__ T operator[](int i) const {
    if constexpr (kInWord == 1) {
      return values[i];
    } else {
      return bits_of<T>(Bits(values[i / kInWord] >> i % kInWord * 8 * sizeof(T)));
    }
  }

  __device__ static Lanes load(const T* from) {
    Pieces pieces;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) pieces.each[i] = reinterpret_cast<const Piece*>(from)[i];
    return bits_of<Lanes>(pieces);
  }
  __device__ void store(T* to) const {
    const auto pieces = bits_of<Pieces>(*this);
#pragma unroll
    for (int i = 0; i < kPieces; ++i) reinterpret_cast<Piece*>(to)[i] = pieces.each[i];
  }

  template <class To>
  __device__ Lanes<To, kCount> as() const {
    Lanes<To, kCount> result;
    if constexpr (std::is_same_v<To, T>) {
      result = *this;
    } else if constexpr (std::is_same_v<T, float> && sizeof(To) == 2) {
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) result.values[i] = pack_pair<To>(values[2 * i], values[2 * i + 1]);
    } else if constexpr (std::is_same_v<To, float> && sizeof(T) == 2) {
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) {
        const float2 pair = unpack_pair<T>(values[i]);
        result.values[2 * i] = pair.x;
        result.values[2 * i + 1] = pair.y;
      }
    } else {
      result = result.of([&](int i) { return To((*this)[i]); });
    }
    return result;
  }

  /// For floats.
  __device__ void add(const Lanes& other, T scale = 1) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] += scale * other.values[i];
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;
  /// The widest built-in type that fits, which moves in one instruction.
  using Piece = std::conditional_t<sizeof values >= 16, uint4, std::conditional_t<sizeof values == 8, uint2, Word>>;
  static constexpr int kPieces = sizeof values / sizeof(Piece);
  struct Pieces {
    Piece each[kPieces];
  };
};

/// How the lanes lie in one operand. `kWhole` promises vectors with all their lanes or none, which drops the scalar
/// code.
struct Access {
  int64_t stride = 0;
  bool vector = false;  ///< Adjacent and aligned.

  /// Lanes from `count` on are `padding`.
  template <int kCount, bool kWhole = false, class T>
  __device__ Lanes<T, kCount> load(const T* from, int count, T padding = T{}) const {
    if (kWhole ? count > 0 : vector && count >= kCount) return Lanes<T, kCount>::load(from);
    return kWhole ? Lanes<T, kCount>::filled(padding) : gather<kCount>(from, count, padding);
  }
  template <int kCount, class T>
  __device__ Lanes<T, kCount> gather(const T* from, int count, T padding) const {
    return Lanes<T, kCount>::of([&](int i) { return i < count ? from[i * stride] : padding; });
  }
  template <bool kWhole = false, int kCount, class T>
  __device__ void store(T* to, int count, const Lanes<T, kCount>& lanes) const {
    if (kWhole ? count > 0 : vector && count >= kCount) return lanes.store(to);
#pragma unroll
    for (int i = 0; i < kCount; ++i, to += stride) {
      if (!kWhole && i < count) *to = lanes[i];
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

  /// Whether an operand is read in whole vectors.
  bool is_whole(int operand) const { return access[operand].vector && short_count == 0; }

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
