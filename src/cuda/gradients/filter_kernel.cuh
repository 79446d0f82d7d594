// A convolution's filter gradient with wgmma and TMA. `FilterSchedule` explains the boxes, strips and parts.
//
// A thread block is up to three warpgroups that multiply, and then a warp that loads.
#pragma once

#include "cuda/conv/hopper_schedule.hpp"
#include "cuda/conv/ring.cuh"
#include "cuda/conv/windows.cuh"
#include "cuda/gradients/filter_schedule.hpp"
#include "cuda/gradients/second_look.cuh"
#include "cuda/kernels/lanes.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/shared.cuh"
#include "cuda/ptx/wgmma.cuh"

namespace convlite::cuda::filter_gradient {

/// A thread holds its sums in *quads*: two adjacent channels of one filter, then of the filter eight further on.
using Quad = Lanes<float, 4>;
inline constexpr int kPanelQuads = kPanelChannels / 8;

/// Or opposite infinities.
__device__ inline bool has_nan(const Quad& quad) { return isnan(quad[0] + quad[1] + quad[2] + quad[3]); }

/// A position along each axis of the result, counted in strips.
struct StripIndex {
  int filter;
  int tap_column;
  int tap_row;
  int channel;
};

struct StripGrid {
  StripGrid() = default;
  explicit StripGrid(const FilterSchedule::Counts& counts)
      : filters(counts.filters),
        tap_columns(counts.tap_columns),
        tap_rows(counts.tap_rows),
        channels(counts.channels) {}

  __device__ StripIndex peel(int& index) const {
    return {filters.peel(index), tap_columns.peel(index), tap_rows.peel(index), channels.peel(index)};
  }

  Divisor filters;
  Divisor tap_columns;
  Divisor tap_rows;
  Divisor channels;
};

/// Where a strip or a quad starts in the result. Filters and channels are counted in their group.
struct Strip {
  int group;
  int filter;
  int channel;
  int tap_row;
  int tap_column;
};

/// How the strips make up the result, and where their sums go.
struct Result {
  __device__ Strip strip(int tile, int warpgroup) const {
    const StripIndex outer = tiles.peel(tile);
    const StripIndex inner = strips.peel(warpgroup);
    return {tile, (outer.filter * strips.filters.value + inner.filter) * kPanelChannels,
            (outer.channel * strips.channels.value + inner.channel) * strip_channels,
            outer.tap_row * strips.tap_rows.value + inner.tap_row, outer.tap_column * strip_taps};
  }

  /// Where quad `number` of a warpgroup's `thread` starts.
  __device__ __forceinline__ Strip corner(Strip strip, int thread, int number) const {
    const int panel = number / kPanelQuads;
    strip.tap_column += strip_taps > 1 ? panel : 0;
    strip.channel += (strip_taps > 1 ? 0 : panel * kPanelChannels) + number % kPanelQuads * 8 + thread % 4 * 2;
    strip.filter += thread / kWarpSize * 16 + thread % kWarpSize / 4;
    return strip;
  }

  __device__ bool holds(const Strip& at) const {
    return at.filter < filters && at.channel < channels && at.tap_row < window_height && at.tap_column < window_width;
  }

  /// `kInPairs` promises `in_pairs`.
  template <class T, bool kInPairs = false>
  __device__ __forceinline__ T* address(const Strip& at) const {
    return static_cast<T*>(data) + (at.group * filters + at.filter) * strides[0] +
           at.channel * (kInPairs ? 1 : strides[1]) + at.tap_row * strides[2] + at.tap_column * strides[3];
  }

  template <class T, bool kInPairs>
  __device__ __forceinline__ void store(const Strip& corner, const Quad& quad) const {
    T* const first = address<T, kInPairs>(corner);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      T* const target = first + half * 8 * strides[0];
      const auto pair = Lanes<float, 2>{{scale * quad[2 * half], scale * quad[2 * half + 1]}}.as<T>();
      if (!holds(corner) || corner.filter + half * 8 >= filters) continue;
      if constexpr (kInPairs) {
        pair.store(target);
      } else {
        Access{strides[1], in_pairs}.store(target, channels - corner.channel, pair);
      }
    }
  }

  /// For a quad that this thread has stored.
  template <class T>
  __device__ void look_again(const Strip& corner) const {
#pragma unroll 1
    for (int i = 0; i < 4 && corner.tap_column < overrun_taps; ++i) {
      const Strip at{corner.group, corner.filter + i / 2 * 8, corner.channel + i % 2, corner.tap_row,
                     corner.tap_column};
      if (!holds(at)) continue;
      redo_if_nan(*address<T>(at), [&] {
        return scale *
               plain.at<T>(at.group * filters + at.filter, at.group * channels + at.channel, at.tap_row, at.tap_column);
      });
    }
  }

  StripGrid tiles;
  StripGrid strips;
  int strip_channels;
  int strip_taps;
  int filters;
  int channels;
  int window_height;
  int window_width;
  float scale;
  bool in_pairs;  ///< Channels come in adjacent, aligned pairs.
  int64_t strides[4];
  void* data;
  Quad* partial;  ///< [part][tile][warpgroup][quad][thread]; null where one part stores the result itself.
  /// A row's last step may run past the end of dy. Its zeros then meet pixels of x, through so many columns of taps.
  int overrun_taps;
  PlainFilterGradient plain;
};

/// Which planes of x and of dy one run over the boxes multiplies.
struct Pass {
  int pictures;
  int gradient;
};

struct Parameters {
  CUtensorMap pictures;
  CUtensorMap gradient;
  Result result;
  RingLayout ring;
  Divisor tiles;
  int warpgroups;

  Divisor boxes_across;
  Divisor boxes_down;
  int boxes;
  int part_boxes;
  /// The tensor cores truncate as they accumulate, so after this many boxes their sums join ordinary ones.
  int segment_boxes;
  int pass_count;
  Pass passes[6];

  int box_images;
  int box_rows;
  int box_columns;
  int box_steps;
  int rows;  ///< Of dy.
  int row_steps;
  DeviceAxis y;
  DeviceAxis x;

  // A stage is the boxes of dy, then those of x.
  int gradient_box_bytes;
  int picture_box_pitch;
  int picture_boxes;
  int loaded_bytes;
  // Distances in the boxes of x, in units of 16 bytes.
  int panel_step;
  int half_step;
  int column_step;
  int row_step;
  int tap_row_step;
  int channel_step;
};

/// Calls `visit(first, end)` for the segments of one part's boxes.
template <class Visit>
__device__ __forceinline__ void each_segment(const Parameters& p, int part, Visit visit) {
  const int end = min((part + 1) * p.part_boxes, p.boxes);
#pragma unroll 1
  for (int first = part * p.part_boxes; first < end; first += p.segment_boxes)
    visit(first, min(first + p.segment_boxes, end));
}

__device__ inline void load_boxes(const Parameters& p, uint32_t shared, int tile, int part) {
  const Strip strip = p.result.strip(tile, 0);
  const int filter = strip.group * p.result.filters + strip.filter;
  const int channel = strip.group * p.result.channels + strip.channel;
  Ring ring(p.ring, shared);
  ptx::prefetch_map(p.pictures);
  ptx::prefetch_map(p.gradient);
  ptx::await_previous_kernel();
  each_segment(p, part, [&](int first, int end) {
#pragma unroll 1
    for (int pass = 0; pass < p.pass_count; ++pass) {
#pragma unroll 1
      for (int box = first; box < end; ++box, ring.advance()) {
        int rest = box;
        const int column = p.boxes_across.peel(rest) * p.box_columns;
        const int row = p.boxes_down.peel(rest) * p.box_rows;
        const int image = rest * p.box_images;
        int gradient[] = {filter, image, column, row, p.passes[pass].gradient};
        int pictures[] = {channel, image, p.x.source(column, strip.tap_column), p.y.source(row, strip.tap_row),
                          p.passes[pass].pictures};
        const uint32_t barrier = ring.claim(p.loaded_bytes);
        uint32_t target = ring.data();
#pragma unroll 1
        for (int i = 0; i < p.result.strips.filters.value; ++i, gradient[0] += kPanelChannels) {
          ptx::load_box(target, p.gradient, gradient, barrier);
          target += p.gradient_box_bytes;
        }
#pragma unroll 1
        for (int i = 0; i < p.picture_boxes; ++i, pictures[0] += kPanelChannels) {
          ptx::load_box(target, p.pictures, pictures, barrier);
          target += p.picture_box_pitch;
        }
      }
    }
  });
}

template <class T, int kPanels>
class Warpgroup {
 public:
  __device__ Warpgroup(const Parameters& p, uint32_t shared, int number)
      : p_(p), number_(number), ring_(p.ring, shared) {
    const StripIndex own = p.result.strips.peel(number);
    gradient_start_ = own.filter * p.gradient_box_bytes / 16;
    pictures_start_ = p.result.strips.filters.value * p.gradient_box_bytes / 16 + own.channel * p.channel_step +
                      own.tap_row * p.tap_row_step;
  }

  __device__ __forceinline__ void compute(int tile, int part) {
    each_segment(p_, part, [&](int first, int end) {
      Sums sums = {};
      ptx::pin(sums);
#pragma unroll 1
      for (int pass = 0; pass < p_.pass_count; ++pass) {
#pragma unroll 1
        for (int box = first; box < end; ++box) multiply_box(sums, box);
      }
      ptx::await_products<0>();
      ptx::pin(sums);
      ring_.release();
      finish(sums, tile, first > part * p_.part_boxes);
    });
  }

 private:
  static constexpr int kQuads = kPanels * kPanelQuads;
  static constexpr int kStep = kStepPositions * kRowBytes / 16;
  using Sums = float[4 * kQuads];

  /// One step stays in flight, so a stage is released during the next one.
  __device__ __forceinline__ void multiply_box(Sums& sums, int box) {
    const int steps = min(p_.box_steps, p_.row_steps - p_.boxes_across.peel(box) * p_.box_steps);
    int rows_left = min(p_.box_rows, p_.rows - p_.boxes_down.peel(box) * p_.box_rows);
    uint32_t gradient_row = (ring_.data() >> 4 & 0x3FFFU) + gradient_start_;
    uint32_t picture_row = gradient_row - gradient_start_ + pictures_start_;
    ring_.await_data();
#pragma unroll 1
    do {
      uint32_t gradient = gradient_row;
      uint32_t pictures = picture_row;
      int steps_left = steps;
#pragma unroll 1
      do {
        ptx::begin_products();
        if constexpr (kPanels < kMostPanels) {
          multiply_panels<0, kPanels>(sums, gradient, pictures);
        } else {
          multiply_panels<0, 3>(sums, gradient, pictures);
          multiply_panels<3, 2>(sums, gradient, pictures);
        }
        ptx::commit_products();
        ptx::await_products<1>();
        ring_.release();
        gradient += kStep;
        pictures += p_.column_step;
      } while (--steps_left > 0);
      gradient_row += p_.box_steps * kStep;
      picture_row += p_.row_step;
    } while (--rows_left > 0);
    ring_.leave();
  }

  /// One instruction takes four at most.
  template <int kFirst, int kCount>
  __device__ __forceinline__ void multiply_panels(Sums& sums, uint32_t gradient, uint32_t pictures) const {
    ptx::wgmma<T, true, true>(reinterpret_cast<float (&)[4 * kCount * kPanelQuads]>(sums[4 * kFirst * kPanelQuads]),
                              ptx::describe_columns(gradient, 0, kStep / 2),
                              ptx::describe_columns(pictures + kFirst * p_.panel_step, p_.panel_step, p_.half_step));
  }

  __device__ __forceinline__ void finish(Sums& sums, int tile, bool adds) const {
    const int thread = int(threadIdx.x % kWarpgroupThreads);
    const auto quad = [&](int number) { return Quad::of([&](int i) { return sums[4 * number + i]; }); };
    if (p_.result.partial == nullptr) {
      const Strip strip = p_.result.strip(tile, number_);
      Quad total{};
#pragma unroll
      for (int number = 0; number < kQuads; ++number) {
        p_.result.store<T, true>(p_.result.corner(strip, thread, number), quad(number));
        total.add(quad(number));
      }
      if (!has_nan(total)) return;
#pragma unroll 1
      for (int number = 0; number < kQuads; ++number) p_.result.look_again<T>(p_.result.corner(strip, thread, number));
      return;
    }
    Quad* const own =
        p_.result.partial + (int64_t(blockIdx.x) * p_.warpgroups + number_) * kQuads * kWarpgroupThreads + thread;
    if (adds) {
#pragma unroll
      for (int number = 0; number < kQuads; ++number) {
        const Quad earlier = Quad::load(own[number * kWarpgroupThreads].values);
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[4 * number + i] += earlier[i];
      }
    }
#pragma unroll
    for (int number = 0; number < kQuads; ++number) quad(number).store(own[number * kWarpgroupThreads].values);
  }

  const Parameters& p_;
  int number_;
  Ring ring_;
  uint32_t gradient_start_;
  uint32_t pictures_start_;
};

template <class T, int kPanels>
__global__ void __launch_bounds__(most_warpgroups(kPanels) * kWarpgroupThreads + kWarpSize)
    multiply_kernel(const __grid_constant__ Parameters p) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char memory[];
  ptx::release_next_kernel();
  const uint32_t shared = __shfl_sync(~0U, ptx::shared_address(memory), 0);
  const int warpgroup = __shfl_sync(~0U, threadIdx.x / kWarpgroupThreads, 0);
  if (threadIdx.x < p.ring.stages) {
    Ring::init_pair(shared + threadIdx.x * kBarrierPairBytes, p.warpgroups * kWarpgroupThreads / kWarpSize);
    ptx::publish_barriers();
  }
  __syncthreads();
  int part = int(blockIdx.x);
  const int tile = p.tiles.peel(part);
  // The warpgroups write only after data has arrived, and so after the loader's wait for the kernel before.
  if (warpgroup < p.warpgroups) {
    Warpgroup<T, kPanels>(p, shared, warpgroup).compute(tile, part);
  } else if (ptx::elect_one()) {
    load_boxes(p, shared, tile, part);
  }
#else
  __trap();
#endif
}

struct Join {
  Result result;
  int parts;
  int64_t part_quads;
  Divisor thread_quads;
  Divisor warpgroups;
};

/// Each row of a thread block's threads adds every `blockDim.y`-th part, and the first row then adds the rows.
template <class T>
__global__ void __launch_bounds__(kBlockSize) join_kernel(const __grid_constant__ Join p) {
  __shared__ Quad rows[kBlockSize];
  const int64_t index = thread_number();
  int rest = int(index / kWarpgroupThreads);
  const int number = p.thread_quads.peel(rest);
  const int warpgroup = p.warpgroups.peel(rest);
  const Strip corner = p.result.corner(p.result.strip(rest, warpgroup), int(index % kWarpgroupThreads), number);
  ptx::join_chain();
  Quad sum{};
#pragma unroll 8
  for (int part = int(threadIdx.y); part < p.parts; part += int(blockDim.y))
    sum.add(Quad::load(p.result.partial[part * p.part_quads + index].values));
  rows[threadIdx.y * blockDim.x + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0) return;
  for (unsigned row = 1; row < blockDim.y; ++row) sum.add(rows[row * blockDim.x + threadIdx.x]);
  p.result.store<T, false>(corner, sum);
  if (has_nan(sum)) p.result.look_again<T>(corner);
}

}  // namespace convlite::cuda::filter_gradient
