// How the matrix product's factors reach shared memory, and are read from there.
#pragma once

#include "cuda/kernels/lanes.cuh"
#include "cuda/ptx/mma.cuh"
#include "cuda/ptx/shared.cuh"
#include "ops/contraction.hpp"

namespace convlite::cuda::matmul {

/// One index that spans up to three axes of an operand.
struct Index {
  Divisor sizes[ops::Contract::kMostAxes - 1];  ///< Innermost first, in `strides` too.
  int64_t strides[ops::Contract::kMostAxes] = {};

  __device__ int64_t offset(int index) const { return offset(index, sizes[1]); }
  __device__ int64_t offset(int index, const Divisor& middle_size) const {
    const auto inner = uint32_t(sizes[0].peel(index));
    const auto middle = uint32_t(middle_size.peel(index));
    return inner * strides[0] + middle * strides[1] + uint32_t(index) * strides[2];
  }
};

/// An operand, whose side is the result's rows or its columns.
struct Factor {
  const void* data;
  Index side;
  Index depth;
  int count;         ///< Along the side.
  bool along_depth;  ///< The direction in which it is denser, and is kept in shared memory.
  bool vectors;      ///< In that direction.
};

/// Lines of `kLength` elements in shared memory. Their vectors change places so that those which a warp reads together
/// lie in different banks: one from each of eight lines, or with `kPairs` two from each of four.
template <class T, int kLength, bool kPairs>
struct Lines {
  static constexpr int kLanes = kVectorLanes<T>;
  static constexpr int kVectors = kLength / kLanes;

  /// The pattern repeats after eight lines.
  __device__ static unsigned position(unsigned line, unsigned element) {
    constexpr int kPlaces = std::min(kVectors, 8);
    constexpr int kWidth = kPairs ? 2 : 1;
    return line * kLength + (element ^ line / (8 / kPlaces) % (kPlaces / kWidth) * kWidth * kLanes);
  }
};

/// One factor's share of a stage: [kSide][kDepth] if it is denser along the depth, and else [kDepth][kSide].
template <class T, int kSide, int kDepth, int kThreads>
class Panel {
 public:
  static constexpr int kElements = kSide * kDepth;

  /// Where each position lies in the factor, in bytes. Stages take turns with the two tables of the depth.
  struct Offsets {
    int64_t side[kSide];
    int64_t depth[2][kDepth];
  };

  /// The panel may be loaded after the next barrier.
  __device__ Panel(const Factor& factor, int64_t batch_offset, int first, Offsets& offsets)
      : factor_(factor),
        data_(static_cast<const char*>(factor.data) + batch_offset * int64_t(sizeof(T))),
        offsets_(offsets),
        count_(factor.count - first) {
    if (const int i = int(loader()); i < kSide)
      offsets.side[i] = i < count_ ? factor.side.offset(first + i) * int64_t(sizeof(T)) : 0;
  }

  /// Fills stage `number`, with zeros past `depth` positions. What lies past the side's end may be left as it is.
  template <bool kAlongDepth>
  __device__ __forceinline__ void load(T* stage, int number, int depth) const {
    const Direction side{offsets_.side, count_};
    const Direction down{offsets_.depth[number % 2], depth};
    factor_.vectors ? load_vectors<kAlongDepth>(stage, kAlongDepth ? side : down, kAlongDepth ? down : side)
                    : load_scalars<kAlongDepth>(stage, kAlongDepth ? side : down, kAlongDepth ? down : side);
  }

  /// Sixteen positions of the side by 32 bytes of depth, in quarters. `mma` wants the left factor's quarters to run
  /// along the side first, and the right factor's along the depth.
  template <bool kAlongDepth, bool kIsLeft>
  __device__ static void read(const T* stage, int side, int depth, uint32_t (&fragment)[4]) {
    const auto element = [&](unsigned quarter, unsigned line, unsigned inner) {
      const unsigned own_side = side + (kIsLeft ? quarter % 2 : quarter / 2) * 8;
      const unsigned own_depth = depth + (kIsLeft ? quarter / 2 : quarter % 2) * kLanes;
      return kAlongDepth ? stage + own_side * kDepth + Layout<true>::position(line, own_depth + inner)
                         : stage + own_depth * kSide + Layout<false>::position(line, own_side + inner);
    };
    const unsigned lane = threadIdx.x % kWarpSize;
    if constexpr (kAlongDepth) {
      ptx::load_matrices(fragment, ptx::shared_address(element(lane / 8, lane % 8, 0)));
    } else if constexpr (sizeof(T) == 2) {
      ptx::load_transposed_matrices(fragment, ptx::shared_address(element(lane / 8, lane % 8, 0)));
    } else {
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter)
        fragment[quarter] = __float_as_uint(*element(quarter, lane % 4, lane / 4));
    }
  }

  /// Four floats of one position of the side, from `depth` on.
  template <bool kAlongDepth>
  __device__ static void read_run(const T* stage, int side, int depth, uint32_t (&run)[4]) {
    if constexpr (kAlongDepth) {
      const auto vector = Lanes<float>::load(stage + Layout<true>::position(side, depth));
#pragma unroll
      for (int i = 0; i < 4; ++i) run[i] = __float_as_uint(vector[i]);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) run[i] = __float_as_uint(stage[depth * kSide + Layout<false>::position(i, side)]);
    }
  }

 private:
  static constexpr int kLanes = kVectorLanes<T>;
  static_assert(kSide <= kThreads);

  /// The threads that load may follow as many that multiply.
  __device__ static unsigned loader() { return threadIdx.x % kThreads; }

  template <bool kAlongDepth>
  using Layout = Lines<T, kAlongDepth ? kDepth : kSide, !kAlongDepth && sizeof(T) == 4>;

  struct Direction {
    const int64_t* offsets;
    int count;
  };

  template <bool kAlongDepth>
  __device__ __forceinline__ void load_vectors(T* stage, Direction lines, Direction inner) const {
    constexpr int kLineThreads = Layout<kAlongDepth>::kVectors;
    constexpr int kStep = kThreads / kLineThreads;
    constexpr int kCount = kElements / kLanes / kThreads;
    const int first_line = int(loader() / kLineThreads);
    const int own = int(threadIdx.x % kLineThreads) * kLanes;
    const char* const source = data_ + inner.offsets[own];
    const auto target = [&](int i) {
      const int line = i * kStep;
      return ptx::shared_address(stage + line / 8 * 8 * kLineThreads * kLanes +
                                 Layout<kAlongDepth>::position(first_line + line % 8, own));
    };
    int64_t offsets[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) offsets[i] = lines.offsets[first_line + i * kStep];
    const bool needs_no_zeros =
        kAlongDepth ? inner.count >= kDepth : lines.count >= kDepth && inner.count % kLanes == 0;
    if (needs_no_zeros) [[likely]] {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const bool exists = kAlongDepth ? i * kStep < lines.count - first_line : own < inner.count;
        ptx::copy_async_if(exists, target(i), source + offsets[i]);
      }
      return;
    }
    const int bytes = max(min(inner.count - own, kLanes), 0) * int(sizeof(T));
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      ptx::copy_async(target(i), source + offsets[i], i * kStep < lines.count - first_line ? bytes : 0);
  }

  template <bool kAlongDepth>
  __device__ __forceinline__ void load_scalars(T* stage, Direction lines, Direction inner) const {
    constexpr int kInFlight = std::min(kElements / kThreads, 8);
    constexpr int kLineThreads = kAlongDepth ? kDepth : kSide;
    constexpr int kStep = kThreads / kLineThreads;
    const int own = int(threadIdx.x % kLineThreads);
    const int count = own < inner.count ? lines.count : 0;
    const char* const source = data_ + inner.offsets[own];
#pragma unroll 1
    for (int first = int(loader() / kLineThreads); first < kElements / kLineThreads; first += kInFlight * kStep) {
      T values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int line = first + i * kStep;
        values[i] = line < count ? *reinterpret_cast<const T*>(source + lines.offsets[line]) : T{};
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) stage[Layout<kAlongDepth>::position(first + i * kStep, own)] = values[i];
    }
  }

  const Factor& factor_;
  const char* data_;
  const Offsets& offsets_;
  int count_;
};

}  // namespace convlite::cuda::matmul
