// Between pictures and their windows' taps, plain or deformed.
#include "ops/columns.hpp"

#include "cuda/conv/windows.cuh"
#include "cuda/kernels/map.cuh"
#include "cuda/kernels/pixels.cuh"
#include "cuda/kernels/table.hpp"
#include "cuda/ptx/shared.cuh"

namespace convlite::cuda {
namespace {

using ops::DeformedTaps;
using ops::Fold;

/// Zero unless `condition` holds, without a branch that would keep loads apart.
template <class T>
__device__ __forceinline__ T load_if(bool condition, const T* from) {
  if constexpr (sizeof(T) == 8) {
    return condition ? *from : T{};
  } else {
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>;
    return bits_of<T>(Bits(ptx::load_global_if<Bits>(condition, from)));
  }
}

/// Both tensors are row-major.
struct Unfolding {
  const void* input;
  void* output;
  DeviceAxis y;
  DeviceAxis x;
  int64_t planes;
  int64_t windows;  ///< Of one plane.
  WideDivisor plane_threads;
  WideDivisor width;  ///< In windows.
};

/// A thread writes every tap of `kLanes` consecutive windows. It reads single elements, mostly from the cache.
template <class T, int kLanes>
__global__ void __launch_bounds__(kBlockSize) unfold_kernel(const __grid_constant__ Unfolding p) {
  constexpr int kInFlight = 3;
  int64_t plane = thread_number();
  const int64_t window = p.plane_threads.peel(plane) * kLanes;
  int64_t row = window;
  int column = int(p.width.peel(row));
  int2 corners[kLanes];
  const T* sources[kLanes];
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    corners[i] = {p.x.source(column, 0), p.y.source(int(row), 0)};
    sources[i] = static_cast<const T*>(p.input) + (plane * p.y.extent + corners[i].y) * p.x.extent + corners[i].x;
    if (++column < p.width.value) continue;
    column = 0;
    ++row;
  }
  T* target = static_cast<T*>(p.output) + plane * p.y.size * p.x.size * p.windows + window;
  ptx::join_chain();
  if (plane >= p.planes) return;

#pragma unroll 1
  for (int u = 0; u < p.y.size; ++u) {
    const int down = u * p.y.dilation;
#pragma unroll 1
    for (int v = 0; v < p.x.size; v += kInFlight) {
      T taps[kInFlight][kLanes];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int across = min(v + k, p.x.size - 1) * p.x.dilation;
        const int64_t offset = int64_t(down) * p.x.extent + across;
#pragma unroll
        for (int i = 0; i < kLanes; ++i)
          taps[k][i] = load_if(p.y.holds(corners[i].y + down) && p.x.holds(corners[i].x + across), sources[i] + offset);
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (v + k >= p.x.size) break;
        if constexpr (kLanes == 1) {
          *target = taps[k][0];
        } else {
          Lanes<T, kLanes>::of([&](int i) { return taps[k][i]; }).store(target);
        }
        target += p.windows;
      }
    }
  }
}

Launch prepare_unfold(const Problem& problem, Workshop& /*workshop*/) {
  constexpr int kLanes = 4;
  const ops::Window& window = problem.op.as<ops::Unfold>()->window;
  const Shape& pictures = problem.input(0).shape;
  const Operand& taps = problem.output();
  if (std::max({pictures[2], pictures[3], window.y.span(), window.x.span()}) > kLongestSide)
    fail(ErrorCode::Unsupported, "a side of ", pictures, ", or of its window, exceeds ", kLongestSide);
  const int64_t windows = taps.shape[4] * taps.shape[5];
  const bool vectors =
      windows % kLanes == 0 && taps.alignment >= std::min<int64_t>(byte_size(taps.dtype, kLanes), kVectorAlignment);
  const Unfolding prepared{nullptr,
                           nullptr,
                           {window.y, int(pictures[2])},
                           {window.x, int(pictures[3])},
                           pictures[0] * pictures[1],
                           windows,
                           WideDivisor(vectors ? windows / kLanes : windows),
                           WideDivisor(taps.shape[5])};
  const auto kernel =
      visit_bits(taps.dtype, [&]<class T>(T) { return vectors ? unfold_kernel<T, kLanes> : unfold_kernel<T, 1>; });
  const auto run = [=](const Call& call) {
    Unfolding parameters = prepared;
    parameters.input = call.input(0);
    parameters.output = call.output();
    launch(call.stream, kernel, thread_for_each(prepared.planes * prepared.plane_threads.value), parameters);
  };
  return {run, 0, vectors ? "vectors" : "scalars"};
}

struct FoldAxis {
  FoldAxis(const ops::WindowAxis& axis, bool flip, const Operand& taps, int tap_axis)
      : size(int(axis.size)),
        first(int(axis.pad_begin - (flip ? axis.span() - 1 : 0))),
        step(int(flip ? axis.dilation : -axis.dilation)),
        windows(int(taps.shape[tap_axis + 2])),
        stride(axis.stride),
        tap_stride(taps.strides[tap_axis]),
        window_stride(taps.strides[tap_axis + 2]) {}

  /// Whether some window's `tap` came from `position`, and if so, where it is.
  __device__ bool find(int position, int tap, int64_t& offset) const {
    int window = position + first + tap * step;
    const bool starts_inside = window >= 0;
    const bool is_on_grid = stride.peel(window) == 0;
    offset = uint32_t(tap) * tap_stride + uint32_t(window) * window_stride;
    return tap < size && starts_inside && is_on_grid && window < windows;
  }

  int size;
  int first;
  int step;
  int windows;
  Divisor stride;
  int64_t tap_stride;
  int64_t window_stride;
};

template <class T>
struct Folding {
  Picture<T> taps;  ///< Only its images and channels.
  Picture<T> start;
  Picture<T> output;
  FoldAxis y;
  FoldAxis x;
  PixelThreads grid;
};

template <class T>
using FoldedSum = std::conditional_t<std::is_same_v<T, f16> || std::is_same_v<T, bf16>, float, T>;

/// Each pixel gathers its own taps, so the order of the sum is fixed.
template <class T>
__global__ void __launch_bounds__(kBlockSize, 2) fold_kernel(const __grid_constant__ Folding<T> p) {
  constexpr int kLanes = kVectorLanes<T>;
  constexpr int kInFlight = 3;
  using Sum = FoldedSum<T>;
  const Pixel pixel = p.grid.at(thread_number());
  const T* const plane = p.taps.at(pixel, 0, 0);
  ptx::join_chain();
  if (pixel.lanes == 0) return;
  Lanes<Sum, kLanes> sum{};
  if (p.start.data != nullptr)
    sum = p.start.channels.template load<kLanes>(p.start.at(pixel, pixel.y, pixel.x), pixel.lanes).template as<Sum>();
#pragma unroll 1
  for (int u = 0; u < p.y.size; ++u) {
    int64_t row = 0;
    if (!p.y.find(pixel.y, u, row)) continue;
#pragma unroll 1
    for (int v = 0; v < p.x.size; v += kInFlight) {
      Lanes<T> taps[kInFlight] = {};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        int64_t column = 0;
        if (p.x.find(pixel.x, v + i, column))
          taps[i] = p.taps.channels.template load<kLanes>(plane + row + column, pixel.lanes);
      }
#pragma unroll
      for (const Lanes<T>& tap : taps) {
        const auto term = tap.template as<Sum>();
        sum = sum.of([&](int i) { return sum[i] + term[i]; });
      }
    }
  }
  p.output.store(pixel, sum.template as<T>());
}

constexpr int kFoldedPlanes = 4;
constexpr int kFoldedTaps = 9;
/// A small block is replaced sooner, which keeps more loads in flight.
constexpr int kFoldThreads = kBlockSize / 2;

/// The same where channels are not vectors. Such loads are narrow, so many must be in flight: a patch of
/// `kRows` rows of taps, which must be whole rows if they are several.
template <class T, int kRows>
__global__ void __launch_bounds__(kFoldThreads, sizeof(T) < 8 ? 6 : 4)
    fold_planes_kernel(const __grid_constant__ Folding<T> p) {
  constexpr int kColumns = kFoldedTaps / kRows;
  const Pixel pixel = p.grid.at(thread_number());
  const T* planes[kFoldedPlanes];
#pragma unroll
  for (int i = 0; i < kFoldedPlanes; ++i)
    planes[i] = p.taps.at(pixel, 0, 0) + min(i, pixel.lanes - 1) * p.taps.channels.stride;
  ptx::join_chain();
  if (pixel.lanes == 0) return;
  FoldedSum<T> sums[kFoldedPlanes] = {};
  if (p.start.data != nullptr) {
#pragma unroll
    for (int i = 0; i < kFoldedPlanes; ++i)
      sums[i] =
          FoldedSum<T>(load_if(i < pixel.lanes, p.start.at(pixel, pixel.y, pixel.x) + i * p.start.channels.stride));
  }
#pragma unroll 1
  for (int u = 0; u < p.y.size; u += kRows) {
#pragma unroll 1
    for (int v = 0; v < p.x.size; v += kColumns) {
      T taps[kFoldedTaps][kFoldedPlanes];
#pragma unroll
      for (int k = 0; k < kFoldedTaps; ++k) {
        int64_t row = 0;
        int64_t column = 0;
        const bool has_row = p.y.find(pixel.y, u + k / kColumns, row);
        const bool has_column = p.x.find(pixel.x, v + k % kColumns, column);
#pragma unroll
        for (int i = 0; i < kFoldedPlanes; ++i) taps[k][i] = load_if(has_row && has_column, planes[i] + (row + column));
      }
#pragma unroll
      for (const auto& tap : taps) {
#pragma unroll
        for (int i = 0; i < kFoldedPlanes; ++i) sums[i] += FoldedSum<T>(tap[i]);
      }
      if constexpr (kRows > 1) break;
    }
  }
#pragma unroll
  for (int i = 0; i < kFoldedPlanes; ++i) {
    if (i < pixel.lanes) p.output.at(pixel, pixel.y, pixel.x)[i * p.output.channels.stride] = T(sums[i]);
  }
}

template <class T>
Launch prepare_fold(const Problem& problem) {
  const Fold& op = *problem.op.as<Fold>();
  const Operand& taps = problem.input(Fold::kTaps);
  // Images and channels are alike here, and the lanes take whichever lie closer together.
  const bool swaps = taps.shape[0] > 1 && (taps.shape[1] == 1 || std::abs(taps.strides[0]) < std::abs(taps.strides[1]));
  const auto picture = [&](Operand operand, const Shape& order) {
    const Shape axes{swaps ? 1 : 0, swaps ? 0 : 1, order[0], order[1]};
    operand.shape = operand.shape.permuted(axes);
    operand.strides = operand.strides.permuted(axes);
    return operand;
  };
  const Operand output = picture(problem.output(), {2, 3});
  const Operand windows = picture(taps, {4, 5});
  const bool vectors =
      Picture<T>(windows).channels.vector && Picture<T>(picture(taps, {2, 3})).channels.vector && windows.shape[1] > 1;
  auto kernel = vectors ? fold_kernel<T> : fold_planes_kernel<T, 1>;
  if constexpr (std::is_same_v<FoldedSum<T>, float>) {
    if (!vectors && op.window.x.size <= kFoldedTaps / 3) kernel = fold_planes_kernel<T, 3>;
  }
  const Folding<T> prepared{
      Picture<T>(windows),
      Picture<T>(problem.input(Fold::kStart) ? picture(problem.input(Fold::kStart), {2, 3}) : output),
      Picture<T>(output),
      {op.window.y, op.flip, taps, 2},
      {op.window.x, op.flip, taps, 3},
      {output.shape, windows, vectors ? kVectorLanes<T> : kFoldedPlanes}};
  return {[=](const Call& call) {
    Folding<T> parameters = prepared;
    parameters.taps.data = static_cast<T*>(call.inputs[Fold::kTaps]);
    parameters.start.data = static_cast<T*>(call.inputs[Fold::kStart]);
    parameters.output.data = call.output<T>();
    launch(call.stream, kernel, {unsigned(ceil_div(prepared.grid.count(), kFoldThreads)), kFoldThreads}, parameters);
  }};
}

/// A thread takes one tap of one window, for a few channels of one offset group.
struct Deforming {
  /// The last three give a thread's row, column and first channel in the group.
  enum Role : int { kResult, kImage, kOffsets, kMask, kY, kX, kChannel, kRoles };
  static constexpr int kChannels = 8;
  void* data[kMask + 1];
  int64_t channel_strides[kOffsets + 1];
  int64_t row_stride;
  int64_t column_stride;
  int height;
  int width;
  int top;
  int left;
  int group_channels;
  Loop<kRoles> loop;
};

template <class T>
__global__ void __launch_bounds__(kBlockSize) deform_kernel(const __grid_constant__ Deforming p) {
  using enum Deforming::Role;
  const int64_t number = thread_number();
  const auto at = p.loop.at(number);
  const auto element = [&](int role, int64_t channel = 0) {
    return static_cast<T*>(p.data[role]) + at.offsets[role] + channel;
  };
  ptx::join_chain();
  if (number >= p.loop.count) return;
  // The offset is split before it meets the position, which would take bits from its fraction.
  const float dy = float(*element(kOffsets));
  const float dx = float(*element(kOffsets, p.channel_strides[kOffsets]));
  const float mask = p.data[kMask] != nullptr ? float(*element(kMask)) : 1;
  const float y = floorf(dy) + float(at.offsets[kY] - p.top);
  const float x = floorf(dx) + float(at.offsets[kX] - p.left);
  const float down = dy - floorf(dy);
  const float across = dx - floorf(dx);
  const bool inside = (y >= 0 || (y == -1 && down > 0)) && y < float(p.height) && (x >= 0 || (x == -1 && across > 0)) &&
                      x < float(p.width);
  const int channels = p.group_channels - int(at.offsets[kChannel]);

  Lanes<float, Deforming::kChannels> sum{};
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const int row = inside ? int(y) + corner / 2 : -1;
    const int column = inside ? int(x) + corner % 2 : -1;
    const bool exists = row >= 0 && row < p.height && column >= 0 && column < p.width;
    const T* from = element(kImage, row * p.row_stride + column * p.column_stride);
    const float weight = exists ? (corner / 2 == 0 ? 1 - down : down) * (corner % 2 == 0 ? 1 - across : across) : 0;
    sum.add(sum.of([&](int i) { return exists && i < channels ? float(from[i * p.channel_strides[kImage]]) : 0; }),
            weight);
  }
#pragma unroll
  for (int i = 0; i < Deforming::kChannels; ++i) {
    if (i < channels) *element(kResult, i * p.channel_strides[kResult]) = T(sum[i] * mask);
  }
}

Launch prepare_deformed_taps(const Problem& problem, Workshop& /*workshop*/) {
  const ops::Window& window = problem.op.as<DeformedTaps>()->window;
  const Operand& result = problem.output();
  const Operand& image = problem.input(DeformedTaps::kImage);
  const Operand& offsets = problem.input(DeformedTaps::kOffsets);
  const int64_t groups = offsets.shape[1] / (2 * window.taps());
  const int64_t channels = image.shape[1] / groups;
  const auto per_channel = [&](const Shape& s, const Shape& taps) {
    return Shape{s[0], s[1] * channels, s[1] * Deforming::kChannels, taps[0], taps[1], taps[2], taps[3]};
  };
  const auto per_tap = [&](const Shape& s, int64_t size) {
    return Shape{s[0], s[1] * size * window.taps(), 0, s[1] * size * window.x.size, s[1] * size, s[2], s[3]};
  };
  const Nest<Deforming::kRoles> nest{
      {image.shape[0], groups, ceil_div(channels, Deforming::kChannels), window.y.size, window.x.size, result.shape[4],
       result.shape[5]},
      {per_channel(result.strides, result.strides.sub(2, 6)), per_channel(image.strides, {}),
       per_tap(offsets.strides, 2), per_tap(problem.input(DeformedTaps::kMask).strides, 1),
       Shape{0, 0, 0, window.y.dilation, 0, window.y.stride, 0},
       Shape{0, 0, 0, 0, window.x.dilation, 0, window.x.stride}, Shape{0, 0, Deforming::kChannels, 0, 0, 0, 0}}};
  const Deforming prepared{{},
                           {result.strides[1], image.strides[1], offsets.strides[1]},
                           image.strides[2],
                           image.strides[3],
                           int(image.shape[2]),
                           int(image.shape[3]),
                           int(window.y.pad_begin),
                           int(window.x.pad_begin),
                           int(channels),
                           Loop(nest.simplified())};
  const auto kernel = visit_float(result.dtype, []<class T>(T) { return deform_kernel<T>; });
  return {[=](const Call& call) {
    Deforming parameters = prepared;
    parameters.data[Deforming::kResult] = call.output();
    std::copy_n(call.inputs, Deforming::kMask, parameters.data + Deforming::kImage);
    launch(call.stream, kernel, thread_for_each(prepared.loop.count), parameters);
  }};
}

}  // namespace

const Kernel kUnfoldKernel{"unfold", is_op<ops::Unfold>, [](const Problem&, int) { return Format{Format::RowMajor}; },
                           prepare_unfold};

const Kernel kFoldKernel{
    .name = "fold",
    .accepts = is_op<Fold>,
    .format = nullptr,
    .prepare =
        [](const Problem& problem, Workshop&) {
          const DType dtype = problem.output().dtype;
          const auto prepare = [&]<class T>(T) { return prepare_fold<T>(problem); };
          return dtype == DType::F64 ? prepare(0.0)
                 : is_float(dtype)   ? visit_float(dtype, prepare)
                                     : visit_bits(dtype, prepare);
        },
};

const Kernel kDeformedTapsKernel{"deformed_taps", is_float_kind_of<DeformedTaps>, nullptr, prepare_deformed_taps};

}  // namespace convlite::cuda
