// How a warp of Hopper's deformable convolution makes its 16 rows of the product, in the registers that wgmma reads.
//
// The sum runs over *blocks*: for each chunk of 128 bytes of channels, each tap. The cache looks up one line
// a cycle, so eight lanes load one whole row at a time, and make four. Then they trade, after which each has one vector
// of either half of two rows. `FilterOrder::Fragments` puts the weights in the same order.
#pragma once

#include "cuda/conv/epilogue.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/kernels/lanes.cuh"

namespace convlite::cuda::deformable {

inline constexpr int kWarpRows = 16;
inline constexpr int kRowVectors = kRowBytes / kVectorAlignment;
/// A warp keeps so many samples for each row, which serve chunk after chunk if they cover the window.
inline constexpr int kTableEntries = 9;
inline constexpr int kEntryBytes = kWarpRows * sizeof(BilinearSample);
inline constexpr int kTableBytes = kTableEntries * kEntryBytes;

/// Numbers the output's pixels square by square, so that a tile's samples overlap and mostly come from the cache.
struct SquareOrder {
  static constexpr int kSide = 8;

  __device__ PixelGrid::Position position(int index) const {
    int rest = area.peel(index);
    const int top = width.quotient(rest / kSide) * kSide;
    rest -= top * width.value;
    const unsigned rows = min(height - top, kSide);
    const unsigned left = unsigned(rest) / kSide / rows * kSide;
    const unsigned inner = rest - left * rows;
    const unsigned columns = min(width.value - int(left), kSide);
    return {index, top + int(inner / columns), int(left + inner % columns)};
  }

  Divisor area;
  Divisor width;
  int height;
};

struct Sampling {
  Deformation deformation;
  SquareOrder order;
  DeviceAxis rows;
  DeviceAxis columns;
  Divisor taps;
  Divisor window_width;
  const void* input;
  uint32_t pitch_bytes;
  int channels;    ///< Of one group.
  int slice_bits;  ///< A chunk has 2 to this power *slices*, each with offsets of its own.
  int table_taps;
  Divisor shared_chunks;  ///< So many in a row have the same offsets.
};

/// `kEarly` of a lane's four vectors are loaded a block ahead.
template <class T, int kEarly>
class Gatherer {
 public:
  using Fragments = uint32_t[kRowSteps][4];

  /// `pixel` is that of this lane's row, its number modulo 16.
  __device__ Gatherer(const Sampling& p, uint32_t table, int pixel, int first_channel)
      : p_(p), table_(table), pixel_(pixel), first_channel_(first_channel) {}

  /// Starts the loads of a block, which from `end` on is all zeros. Blocks must come in order.
  __device__ __forceinline__ void fetch(int block, int end) {
    samples_ += kEntryBytes << p_.slice_bits;
    if (block >= run_end_) [[unlikely]]
      start_run(block, end);
    load<0, kEarly>();
  }

  __device__ __forceinline__ void blend(Fragments& fragments) {
    load<kEarly, 4>();
    const bool is_odd = (threadIdx.x & 4) != 0;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto even = bits_of<Lanes<uint32_t>>(vectors_[2 * row].blend(sample(2 * row)));
      const auto odd = bits_of<Lanes<uint32_t>>(vectors_[2 * row + 1].blend(sample(2 * row + 1)));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t received = __shfl_xor_sync(~0U, is_odd ? even[i] : odd[i], 4);
        fragments[i / 2][i % 2 * 2 + row] = is_odd ? received : even[i];
        fragments[2 + i / 2][i % 2 * 2 + row] = is_odd ? odd[i] : received;
      }
    }
  }

 private:
  template <int kFirst, int kEnd>
  __device__ __forceinline__ void load() {
    const T* const first = static_cast<const T*>(p_.input) + (first_channel_ + channel_);
#pragma unroll
    for (int i = kFirst; i < kEnd; ++i) vectors_[i].load(sample(i), first, p_.pitch_bytes, channel_ < p_.channels);
  }

  /// This lane's rows are two neighbours, and the two that lie eight further on.
  __device__ uint32_t sample(int i) const { return samples_ + (i / 2 * 8 + i % 2) * sizeof(BilinearSample); }

  /// The blocks of a run have the same channels, and consecutive taps of the table.
  __device__ __forceinline__ void start_run(int block, int end) {
    int chunk = block;
    const int tap = p_.taps.peel(chunk);
    const bool covers_window = p_.table_taps == p_.taps.value;
    const int first_tap = covers_window ? 0 : tap;
    const int taps = min(p_.table_taps, p_.taps.value - first_tap);
    const bool has_samples =
        covers_window && run_end_ > 0 && p_.shared_chunks.quotient(chunk) * p_.shared_chunks.value != chunk;
    if (block < end && !has_samples) fill_table(chunk, first_tap, taps);
    const int vector = int(threadIdx.x % kRowVectors);
    const int entry = (((tap - first_tap) * kRowVectors + vector) << p_.slice_bits) / kRowVectors;
    samples_ = table_ + entry * kEntryBytes + threadIdx.x % 32 / kRowVectors * 2 * sizeof(BilinearSample);
    channel_ = block < end ? (chunk * kRowVectors + vector) * kVectorLanes<T> : p_.channels;
    run_end_ = min(block + first_tap + taps - tap, end);
  }

  /// The table is [tap][slice][row], and each half of the warp makes every other entry.
  __device__ __forceinline__ void fill_table(int chunk, int first_tap, int taps) {
    constexpr int kRounds = ceil_div(kTableEntries, 2);
    const auto entry_of = [&](int round) { return 2 * round + int(threadIdx.x % 32 / kWarpRows); };
    const int last_entry = (taps << p_.slice_bits) - 1;

    const Deformation& from = p_.deformation;
    const PixelGrid::Position at = p_.order.position(pixel_);
    const auto own = [&](const StridedFloats& tensor) {
      return static_cast<const T*>(tensor.data) + tensor.offset(uint32_t(at.image), 0, uint32_t(at.y), uint32_t(at.x));
    };
    const bool has_mask = from.mask.data != nullptr;
    const T* const offsets = own(from.offsets);
    const T* const mask = has_mask ? own(from.mask) : offsets;  // Any readable address: its strides are zeros.
    // Entries past the end repeat the last, so that no branch keeps these loads from overlapping.
    T shifts[kRounds][3];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int entry = min(entry_of(round), last_entry);
      const int channel =
          (chunk * kRowVectors + (entry * kRowVectors >> p_.slice_bits) % kRowVectors) * kVectorLanes<T>;
      const uint32_t index = from.group_channels.quotient(first_channel_ + min(channel, p_.channels - 1)) * from.taps +
                             first_tap + (entry >> p_.slice_bits);
      shifts[round][0] = offsets[2 * index * from.offsets.strides[1]];
      shifts[round][1] = offsets[(2 * index + 1) * from.offsets.strides[1]];
      shifts[round][2] = mask[index * from.mask.strides[1]];
    }
    __syncwarp();
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      if (entry_of(round) > last_entry) continue;
      int down = first_tap + (entry_of(round) >> p_.slice_bits);
      const int across = p_.window_width.peel(down);
      const T(&shift)[3] = shifts[round];
      Deformation::sample(p_.rows, p_.columns, p_.rows.source(at.y, down), p_.columns.source(at.x, across),
                          {float(shift[0]), float(shift[1]), has_mask ? float(shift[2]) : 1})
          .store(table_ + 2 * round * kEntryBytes + threadIdx.x % 32 * sizeof(BilinearSample),
                 at.image * p_.rows.extent * p_.columns.extent);
    }
    __syncwarp();
  }

  const Sampling& p_;
  uint32_t table_;
  int pixel_;
  int first_channel_;
  int run_end_ = 0;
  uint32_t samples_ = 0;
  int channel_ = 0;
  SampledVector<T> vectors_[4];
};

}  // namespace convlite::cuda::deformable
