// Moves pictures to their cells and back. A thread works out once where one vector of the result comes from, and then
// moves it for several images.
#include "cuda/gradients/cells.hpp"
#include "cuda/gradients/kernels.hpp"
#include "cuda/gradients/second_look.cuh"
#include "cuda/kernels/lanes.cuh"
#include "cuda/ptx/chain.cuh"
#include "cuda/ptx/shared.cuh"

namespace convlite::cuda {
namespace {

constexpr int kAxes = 3;  // Of one image: channels, rows and columns.

struct Parameters {
  struct Axis {
    Divisor size;
    int number;
    int64_t stride;
  } axes[kAxes];  ///< Of the result, in memory order and innermost first.
  int source_sizes[kAxes];
  int64_t source_strides[kAxes];
  int64_t source_image_stride;
  int64_t image_stride;
  bool gathers;
  Divisor channels;  ///< Of the pictures.
  Divisor height;
  Divisor width;
  int top;
  int left;
  int elements;  ///< In an image.
  int64_t images;
  int64_t thread_images;
  bool source_is_aligned;  ///< Each image of it.
  const void* source;
  void* target;

  DType dtype;
  bool looks_again;
  PlainConv drafted;

  /// In an image of the result.
  struct Position {
    int channel;
    int row;
    int column;
    int64_t offset;
  };
  __device__ Position position(int index) const {
    Position own{};
#pragma unroll
    for (const Axis& axis : axes) {
      const int at = axis.size.peel(index);
      own.offset += at * axis.stride;
      own.channel = axis.number == 0 ? at : own.channel;
      own.row = axis.number == 1 ? at : own.row;
      own.column = axis.number == 2 ? at : own.column;
    }
    return own;
  }

  /// Finds one element in an image of both tensors. False if it is a zero.
  __device__ bool locate(int index, int64_t& from, int64_t& to) const {
    auto [channel, row, column, offset] = position(index);
    to = offset;
    bool inside = true;
    if (gathers) {
      int inner = channel;
      channel = channels.peel(inner);
      column = column * width.value + width.peel(inner) - left;
      row = row * height.value + inner - top;
      inside = (inner < height.value) & (min(row, column) >= 0);
    } else {
      row += top;
      column += left;
      inside = min(row, column) >= 0;
      channel += (height.peel(row) * width.value + width.peel(column)) * channels.value;
    }
    from = channel * source_strides[0] + row * source_strides[1] + column * source_strides[2];
    return inside & (row < source_sizes[1]) & (column < source_sizes[2]);
  }
};

/// Sets the sign bit of each NaN among the numbers in `word`, and clears the others'.
template <class Bits>
__device__ uint32_t mark_nans(uint32_t word, DType dtype) {
  if constexpr (sizeof(Bits) == 4) return (word & 0x7FFFFFFFU) + 0x007FFFFFU;
  return (word & 0x7FFF7FFFU) + (dtype == DType::F16 ? 0x03FF03FFU : 0x007F007FU);
}

/// For the elements that a thread has stored.
template <class T>
__device__ void look_again(const Parameters& p, int64_t first_image, int images, int first, int lanes) {
#pragma unroll 1
  for (int i = 0; i < images * lanes; ++i) {
    const int64_t image = first_image + i / lanes;
    const Parameters::Position at = p.position(first + i % lanes);
    redo_if_nan(static_cast<T*>(p.target)[image * p.image_stride + at.offset],
                [&] { return p.drafted.at(image, at.channel, at.row, at.column); });
  }
}

/// `kLanes` is one unless each image of the result is whole vectors.
template <class Bits, int kLanes>
__global__ void __launch_bounds__(kBlockSize, 4) cells_kernel(const __grid_constant__ Parameters p) {
  constexpr int kInFlight = 4;
  using Vector = Lanes<Bits, kLanes>;
  ptx::release_next_kernel();
  const int first = int(thread_number()) * kLanes;
  const int64_t first_image = blockIdx.y * p.thread_images;
  const int count = first < p.elements ? int(min(p.thread_images, p.images - first_image)) : 0;
  const Bits* sources[kLanes];
  bool inside[kLanes];
  int64_t to = 0;
  bool is_vector = p.source_is_aligned;
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    int64_t from = 0;
    inside[i] = p.locate(first + i, from, to);
    sources[i] = static_cast<const Bits*>(p.source) + first_image * p.source_image_stride + from;
    is_vector &= inside[i] & (i == 0 ? from % kLanes == 0 : sources[i] == sources[0] + i);
  }
  Bits* target = static_cast<Bits*>(p.target) + first_image * p.image_stride + (kLanes == 1 ? to : first);
  // A warp that took both ways would wait for memory twice.
  is_vector = __all_sync(~0U, is_vector);
  ptx::await_previous_kernel();

  uint32_t marks = 0;
#pragma unroll 1
  for (int left = count; left > 0; left -= kInFlight) {
    Vector vectors[kInFlight];
    if (kLanes > 1 && is_vector) {
#pragma unroll
      for (int k = 0; k < kInFlight; ++k, sources[0] += p.source_image_stride) {
        if (k < left) vectors[k] = Vector::load(sources[0]);
      }
    } else {
      uint32_t values[kInFlight][kLanes];
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
#pragma unroll
        for (int k = 0; k < kInFlight; ++k, sources[i] += p.source_image_stride)
          values[k][i] = ptx::load_global_if<Bits>(inside[i] && k < left, sources[i]);
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) vectors[k] = Vector::of([&](int i) { return Bits(values[k][i]); });
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k, target += p.image_stride) {
      if (k >= left) continue;
      vectors[k].store(target);
#pragma unroll
      for (const uint32_t word : vectors[k].values) marks |= mark_nans<Bits>(word, p.dtype);
    }
  }
  if (!p.looks_again || (marks & (sizeof(Bits) == 4 ? 0x80000000U : 0x80008000U)) == 0) return;
  if constexpr (sizeof(Bits) == 4) {
    look_again<float>(p, first_image, count, first, kLanes);
  } else {
    p.dtype == DType::F16 ? look_again<f16>(p, first_image, count, first, kLanes)
                          : look_again<bf16>(p, first_image, count, first, kLanes);
  }
}

template <class Bits>
auto kernel_for(bool in_vectors) {
  return in_vectors ? cells_kernel<Bits, kVectorLanes<Bits>> : cells_kernel<Bits, 1>;
}

Launch prepare(const Problem& problem, Workshop&) {
  constexpr int64_t kManyThreads = 1 << 18;
  constexpr int64_t kMostThreadImages = 16;
  constexpr int64_t kMostBlockRows = 65535;
  const Cells& op = *problem.op.as<Cells>();
  const Operand& in = problem.input(0);
  const Operand& out = problem.output();
  const int lanes = int(kVectorAlignment / byte_size(out.dtype));
  Parameters fixed{.source_image_stride = in.strides[0],
                   .image_stride = out.strides[0],
                   .gathers = op.gathers,
                   .channels = Divisor((op.gathers ? in : out).shape[1]),
                   .height = Divisor(op.height),
                   .width = Divisor(op.width),
                   .top = int(op.top),
                   .left = int(op.left),
                   .elements = int(out.shape.count() / out.shape[0]),
                   .images = out.shape[0],
                   .source_is_aligned = is_aligned_for(in, lanes) && in.strides[0] % lanes == 0,
                   .dtype = out.dtype,
                   .looks_again = op.drafted.has_value(),
                   .drafted = op.drafted ? PlainConv(*op.drafted, problem, Cells::kConvInputs) : PlainConv()};
  bool is_dense = is_aligned_for(out, lanes) && out.strides[0] % lanes == 0 && fixed.elements % lanes == 0;
  std::array order{0, 1, 2};
  std::ranges::sort(order, {}, [&](int axis) { return std::abs(out.strides[1 + axis]); });
  int64_t dense_stride = 1;
  for (int i = 0; i < kAxes; ++i) {
    const int axis = 1 + order[i];
    fixed.axes[i] = {Divisor(out.shape[axis]), order[i], out.strides[axis]};
    is_dense = is_dense && (out.shape[axis] == 1 || out.strides[axis] == dense_stride);
    dense_stride *= out.shape[axis];
    fixed.source_sizes[i] = int(in.shape[1 + i]);
    fixed.source_strides[i] = in.strides[1 + i];
  }
  const int64_t vectors = fixed.elements / (is_dense ? lanes : 1);
  fixed.thread_images =
      std::max(std::min(int64_t(std::bit_floor(uint64_t(vectors * fixed.images / kManyThreads))), kMostThreadImages),
               ceil_div(fixed.images, kMostBlockRows));
  LaunchShape size = thread_for_each(vectors);
  size.grid.y = unsigned(ceil_div(fixed.images, fixed.thread_images));
  const auto kernel = is_half(out.dtype) ? kernel_for<uint16_t>(is_dense) : kernel_for<uint32_t>(is_dense);
  return {[=](const Call& call) {
    Parameters p = fixed;
    p.source = call.input(0);
    p.target = call.output();
    p.drafted.bind(call, Cells::kConvInputs);
    launch(call.stream, kernel, size, p);
  }};
}

}  // namespace

const Kernel kCellsKernel{
    .name = "cells",
    .accepts = [](const Problem& problem) { return problem.op.as<Cells>() != nullptr; },
    .format =
        [](const Problem& problem, int index) {
          const bool makes_cells = index == Kernel::kOutput && problem.op.as<Cells>()->gathers;
          return makes_cells ? Format{Format::ChannelsLast, 1, false} : Format{};
        },
    .prepare = prepare,
};

}  // namespace convlite::cuda
