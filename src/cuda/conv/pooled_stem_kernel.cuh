// A first convolution of stride 2 and the 3×3 max pool after it, with wgmma, from a float32 RGB picture in any layout.
//
// The filters are the rows of the product, and stay in registers. The patch lies in shared memory as 16-byte *cells*
// of two pixels across (and two down, in bytes), so the next output's window starts one cell on: the tensor cores read
// overlapping windows in place. A thread ends with two filters' sums, which it pools before it finishes them.
//
// A block goes down its strip, and keeps only a ring of the patch's rows. Those arrive in *batches* of four rows of the
// picture: one for each row of outputs, loaded while the row before is multiplied.
#pragma once

#include <climits>

#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/requantise.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/hopper.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace convlite::cuda {

inline constexpr int kPooledStemThreads = 128;
inline constexpr int kColours = 3;
inline constexpr int kPooledStemFilters = 64;
/// A tile's outputs across, before and after the pool.
inline constexpr int kStripColumns = 64;
inline constexpr int kStripOutputs = kStripColumns / 2 - 2;
inline constexpr int kRingBatches = 4;
/// The cells from one row of the ring to the next. The unused last columns read a few past a row's end, and
/// compute-sanitizer counts a product as reading twice its columns.
inline constexpr int kRingPitch = 2 * kStripColumns + 8;

/// For windows of up to `size` by `size`.
struct CellLayout {
  constexpr int cell_height() const { return element_bytes == 1 ? 2 : 1; }
  constexpr int steps_across() const { return (size + 3) / 4; }
  constexpr int steps() const { return (size + cell_height() - 1) / cell_height() * steps_across(); }
  /// The batches under one row of outputs.
  constexpr int lead() const { return (size + 7) / 4; }
  constexpr int ring_rows() const { return 4 * kRingBatches / cell_height(); }
  /// From one staged output to the next, with room that keeps neighbours in different banks.
  constexpr int staging_pitch() const { return (kPooledStemFilters + 16) * element_bytes; }
  constexpr int staging_bytes() const { return kStripColumns / 2 * staging_pitch(); }
  constexpr int shared_bytes() const { return 2 * staging_bytes() + ring_rows() * kRingPitch * 16; }
  constexpr int residents() const { return element_bytes == 1 || size <= 3 ? 4 : 3; }

  int element_bytes;
  int size;
};

template <class T, int kSize>
constexpr CellLayout cells_of() {
  return {sizeof(T), kSize};
}

struct PooledStemParameters {
  PixelGrid tiles;
  DeviceAxis rows;
  DeviceAxis columns;
  DeviceAxis pool_rows;
  DeviceAxis pool_columns;
  ByteGrid input_grid;
  Requantisation requantisation;
  ops::Function activation;
  const char* input;
  int64_t image_stride;  ///< In bytes, as are the next three.
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_offsets[4][kColours];
  const uint4* weights;  ///< [64 filters][step][thread]
  const float* lines;    ///< As in `Coefficients`.
  char* output;
  int64_t output_pitch;
  int out_height;
  int out_width;
  int filters;
  int tile_rows;
  int tile_count;
};

template <class T, int kSize>
class PooledStemBlock {
 public:
  __device__ PooledStemBlock(const PooledStemParameters& p, uint32_t shared)
      : p_(p), staging_(shared), patch_(shared + 2 * kStagingBytes) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const uint4 v = p.weights[(blockIdx.y * kSteps + step) * kPooledStemThreads + threadIdx.x];
      weights_[step][0] = v.x;
      weights_[step][1] = v.y;
      weights_[step][2] = v.z;
      weights_[step][3] = v.w;
    }
    const int filter = blockIdx.y * kPooledStemFilters + threadIdx.x / 4 * 2;
    scales_ = *reinterpret_cast<const float2*>(p.lines + filter / 8 * 16 + filter % 8);
    biases_ = *reinterpret_cast<const float2*>(p.lines + filter / 8 * 16 + filter % 8 + 8);
  }

  __device__ __forceinline__ void compute(int tile) {
    const PixelGrid::Position at = p_.tiles.position(tile);
    const int first_y = at.y * p_.tile_rows;
    const int rows = min(p_.tile_rows, p_.out_height - first_y);
    const int top = p_.pool_rows.source(first_y, 0);
    const int left = p_.pool_columns.source(at.x * kStripOutputs, 0);
    row_ = p_.rows.source(top, 0) + threadIdx.x / kStripColumns * 2;
    const int column = p_.columns.source(left, 0) + threadIdx.x % kStripColumns * 2;
    has_column_[0] = p_.columns.holds(column);
    has_column_[1] = p_.columns.holds(column + 1);
    source_ = p_.input + at.image * p_.image_stride + row_ * p_.row_stride + column * p_.column_stride;
    {
      Batch batches[kLead];
#pragma unroll
      for (int i = 0; i < kLead; ++i) load(batches[i], true);
#pragma unroll
      for (int i = 0; i < kLead; ++i) stage(batches[i], i);
    }
    ptx::publish_shared();
    __syncthreads();

    Sum upper[kSums];
    multiply(upper, 0, top);
#pragma unroll 1
    for (int y = 0; y < rows; ++y) {
      Batch next;
      load(next, y + 1 < rows);
      Sum sums[kSums];
      multiply(sums, 2 * y + 1, top);
#pragma unroll
      for (int i = 0; i < kSums; ++i) sums[i] = larger(upper[i], sums[i]);
      multiply(upper, 2 * y + 2, top);
#pragma unroll
      for (int i = 0; i < kSums; ++i) sums[i] = larger(upper[i], sums[i]);
      stage(next, y + kLead);
      const uint32_t staging = staging_ + y % 2 * kStagingBytes;
      stage_row(sums, left, staging);
      ptx::publish_shared();
      __syncthreads();
      store_row(staging, (at.image * p_.out_height + first_y + y) * p_.out_width, at.x * kStripOutputs);
    }
  }

 private:
  using Sum = SumOf<T>;
  static constexpr bool kIsInteger = sizeof(T) == 1;
  static constexpr int kSteps = cells_of<T, kSize>().steps();
  static constexpr int kStepsAcross = cells_of<T, kSize>().steps_across();
  static constexpr int kCellHeight = cells_of<T, kSize>().cell_height();
  static constexpr int kStagingPitch = cells_of<T, kSize>().staging_pitch();
  static constexpr int kStagingBytes = cells_of<T, kSize>().staging_bytes();
  static constexpr int kLead = cells_of<T, kSize>().lead();
  static constexpr int kRingRows = cells_of<T, kSize>().ring_rows();
  static constexpr int kSums = kStripColumns / 2;
  static constexpr Sum kLowest = kIsInteger ? Sum(INT_MIN) : -std::numeric_limits<Sum>::infinity();

  static __device__ int larger(int a, int b) { return max(a, b); }
  static __device__ float larger(float a, float b) { return ptx::max_or_nan(a, b); }

  /// A thread's two by two pixels.
  using Batch = float[4][kColours];

  __device__ __forceinline__ void load(Batch& batch, bool is_needed) {
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      const bool is_inside = is_needed && p_.rows.holds(row_ + pixel / 2) && has_column_[pixel % 2];
#pragma unroll
      for (int c = 0; c < kColours; ++c)
        batch[pixel][c] =
            __uint_as_float(ptx::load_global_if<uint32_t>(is_inside, source_ + p_.batch_offsets[pixel][c]));
    }
    row_ += 4;
    source_ += 4 * p_.row_stride;
  }

  __device__ __forceinline__ void stage(const Batch& v, int index) const {
    const int row = (index % kRingBatches * 4 + threadIdx.x / kStripColumns * 2) / kCellHeight;
    const uint32_t target = patch_ + (row * kRingPitch + threadIdx.x % kStripColumns) * 16;
    if constexpr (kIsInteger) {
      const auto step = [&](float real) { return on_grid(quotient(real, p_.input_grid), p_.input_grid); };
      const auto word = [&](int pixel) {
        // The fourth byte meets zero weights, and a constant there would cost a slow conversion.
        const float last = step(v[pixel][2]);
        return pack_bytes(step(v[pixel][0]), step(v[pixel][1]), last, last);
      };
      ptx::store_shared(target, {word(0), word(1), word(2), word(3)});
    } else {
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        ptx::store_shared(target + i / 2 * kRingPitch * 16,
                          {pack_pair<T>(v[i][0], v[i][1]), pack_pair<T>(v[i][2], 0),
                           pack_pair<T>(v[i + 1][0], v[i + 1][1]), pack_pair<T>(v[i + 1][2], 0)});
      }
    }
  }

  /// The sums of the tile's row `row` before the pool, whose row 0 is the convolution's row `top`.
  __device__ __forceinline__ void multiply(Sum (&sums)[kSums], int row, int top) const {
    const auto cells = [&](int step) {
      const unsigned ring_row = unsigned(row * 2 / kCellHeight + step / kStepsAcross) % kRingRows;
      return ptx::describe_cells((patch_ >> 4 & 0x3FFFU) + ring_row * kRingPitch + step % kStepsAcross * 2);
    };
    ptx::begin_products();
    ptx::wgmma_held<T, false>(sums, weights_[0], cells(0));
#pragma unroll
    for (int step = 1; step < kSteps; ++step) ptx::wgmma_held<T, true>(sums, weights_[step], cells(step));
    ptx::commit_products();
    ptx::await_products<0>();
    ptx::pin(sums);
    if (p_.pool_rows.holds(top + row)) [[likely]]
      return;
#pragma unroll
    for (Sum& sum : sums) sum = kLowest;
    ptx::pin(sums);
  }

  /// The sums are [eight columns][filter][two columns]. Each pair's window ends in the next lane's pair.
  __device__ __forceinline__ void stage_row(Sum (&sums)[kSums], int left, uint32_t staging) const {
    const int quarter = threadIdx.x % 4;
    if (left + 2 * quarter < 0) sums[0] = sums[2] = kLowest;
    if (p_.pool_columns.source(p_.out_width - 1, 2) >= p_.pool_columns.extent) [[unlikely]] {
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        if (left + i / 4 * 8 + 2 * quarter + i % 2 >= p_.pool_columns.extent) sums[i] = kLowest;
      }
    }
    float values[kSums / 2];
#pragma unroll
    for (int i = 0; i < kSums; i += 2) {
      const Sum third = __shfl_sync(~0U, quarter == 0 ? sums[(i + 4) % kSums] : sums[i], (quarter + 1) % 4, 4);
      const float sum = float(larger(larger(sums[i], sums[i + 1]), third));
      values[i / 2] = i % 4 == 0 ? sum * scales_.x + biases_.x : sum * scales_.y + biases_.y;
    }
    if constexpr (kIsInteger) {
      add_odd_zero(p_.requantisation, values);
    } else {
      activate(p_.activation, values);
    }
#pragma unroll
    for (int i = 0; i < kSums / 4; ++i) {
      void* const target =
          __cvta_shared_to_generic(staging + (4 * i + quarter) * kStagingPitch + threadIdx.x / 4 * 2 * sizeof(T));
      if constexpr (kIsInteger) {
        *static_cast<uint16_t*>(target) = pack_bytes(values[2 * i], values[2 * i + 1], 0, 0);
      } else {
        *static_cast<uint32_t*>(target) = pack_pair<T>(values[2 * i], values[2 * i + 1]);
      }
    }
  }

  __device__ __forceinline__ void store_row(uint32_t staging, int row_start, int first_x) const {
    constexpr int kVectors = kPooledStemFilters / kVectorLanes<T>;
    const int filter = blockIdx.y * kPooledStemFilters + threadIdx.x % kVectors * kVectorLanes<T>;
#pragma unroll
    for (int i = 0; i < sizeof(T); ++i) {
      const int x = (threadIdx.x + i * kPooledStemThreads) / kVectors;
      ptx::store_global_if(x < min(kStripOutputs, p_.out_width - first_x) && filter < p_.filters,
                           p_.output + (uint32_t(row_start + first_x + x) * p_.output_pitch + filter) * sizeof(T),
                           ptx::load_shared(staging + x * kStagingPitch + threadIdx.x % kVectors * 16));
    }
  }

  const PooledStemParameters& p_;
  uint32_t staging_;
  uint32_t patch_;
  uint32_t weights_[kSteps][4];
  float2 scales_;
  float2 biases_;
  const char* source_;  // Of this thread's next batch.
  int row_;
  bool has_column_[2];
};

template <class T, int kSize>
__global__ void __launch_bounds__(kPooledStemThreads, (cells_of<T, kSize>()).residents())
    pooled_stem(const __grid_constant__ PooledStemParameters p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char memory[];
  ptx::release_next_kernel();
  PooledStemBlock<T, kSize> block(p, ptx::shared_address(memory));
  ptx::await_previous_kernel();
#pragma unroll 1
  for (int tile = blockIdx.x; tile < p.tile_count; tile += gridDim.x) block.compute(tile);
#else
  __trap();
#endif
}

}  // namespace convlite::cuda
