// Moves pictures to their cells and back. A thread works out once where one vector of the result comes from, and then
// moves it for several images.
#include "cuda/gradients/cells.hpp"
#include "cuda/gradients/kernels.hpp"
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
  bool is_dense;           ///< Each image of the result is whole vectors.
  const void* source;
  void* target;

  /// Finds one element in an image of both tensors. False if it is a zero.
  __device__ bool locate(int index, int64_t& from, int64_t& to) const {
    const bool exists = index < elements;
    int channel = 0;
    int row = 0;
    int column = 0;
    to = 0;
#pragma unroll
    for (const Axis& axis : axes) {
      const int at = axis.size.peel(index);
      to += at * axis.stride;
      channel = axis.number == 0 ? at : channel;
      row = axis.number == 1 ? at : row;
      column = axis.number == 2 ? at : column;
    }
    bool inside = exists;
    if (gathers) {
      int inner = channel;
      channel = channels.peel(inner);
      column = column * width.value + width.peel(inner) - left;
      row = row * height.value + inner - top;
      inside = inside && inner < height.value && min(row, column) >= 0;
    } else {
      row += top;
      column += left;
      inside = inside && min(row, column) >= 0;
      channel += (height.peel(row) * width.value + width.peel(column)) * channels.value;
    }
    from = channel * source_strides[0] + row * source_strides[1] + column * source_strides[2];
    return inside && row < source_sizes[1] && column < source_sizes[2];
  }
};

template <class Bits>
__global__ void __launch_bounds__(kBlockSize) cells_kernel(const __grid_constant__ Parameters p) {
  constexpr int kLanes = kVectorLanes<Bits>;
  using Vector = Lanes<Bits>;
  ptx::release_next_kernel();
  const int first = int(thread_number()) * kLanes;
  int64_t from[kLanes];
  int64_t to[kLanes];
  bool inside[kLanes];
  bool is_vector = p.source_is_aligned;
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    inside[i] = p.locate(first + i, from[i], to[i]);
    is_vector = is_vector && inside[i] && from[i] == from[0] + i && from[0] % kLanes == 0;
  }
  const int64_t first_image = blockIdx.y * p.thread_images;
  const int count = int(min(p.thread_images, p.images - first_image));
  const Bits* source = static_cast<const Bits*>(p.source) + first_image * p.source_image_stride;
  Bits* target = static_cast<Bits*>(p.target) + first_image * p.image_stride;
  ptx::await_previous_kernel();
  if (first >= p.elements) return;

  const auto load = [&](int image) {
    const Bits* own = source + image * p.source_image_stride;
    if (is_vector) return Vector::load(own + from[0]);
    return Vector::of([&](int i) { return Bits(ptx::load_global_if<Bits>(inside[i], own + from[i])); });
  };
  int image = 0;
  constexpr int kInFlight = 4;
  for (; p.is_dense && image + kInFlight <= count; image += kInFlight) {
    Vector vectors[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) vectors[i] = load(image + i);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) vectors[i].store(target + (image + i) * p.image_stride + first);
  }
#pragma unroll 1
  for (; image < count; ++image) {
    const Vector vector = load(image);
    Bits* const own = target + image * p.image_stride;
    if (p.is_dense) {
      vector.store(own + first);
      continue;
    }
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if (first + i < p.elements) own[to[i]] = vector[i];
    }
  }
}

Launch prepare(const Problem& problem, Workshop&) {
  constexpr int64_t kManyThreads = 1 << 18;
  constexpr int64_t kMostThreadImages = 8;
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
                   .source_is_aligned = is_aligned_for(in, lanes) && in.strides[0] % lanes == 0};
  fixed.is_dense = is_aligned_for(out, lanes) && out.strides[0] % lanes == 0 && fixed.elements % lanes == 0;
  std::array order{0, 1, 2};
  std::ranges::sort(order, {}, [&](int axis) { return std::abs(out.strides[1 + axis]); });
  int64_t dense_stride = 1;
  for (int i = 0; i < kAxes; ++i) {
    const int axis = 1 + order[i];
    fixed.axes[i] = {Divisor(out.shape[axis]), order[i], out.strides[axis]};
    fixed.is_dense = fixed.is_dense && (out.shape[axis] == 1 || out.strides[axis] == dense_stride);
    dense_stride *= out.shape[axis];
    fixed.source_sizes[i] = int(in.shape[1 + i]);
    fixed.source_strides[i] = in.strides[1 + i];
  }
  const int64_t vectors = ceil_div(fixed.elements, lanes);
  fixed.thread_images =
      std::max(std::min(int64_t(std::bit_floor(uint64_t(vectors * fixed.images / kManyThreads))), kMostThreadImages),
               ceil_div(fixed.images, kMostBlockRows));
  LaunchShape size = thread_for_each(vectors);
  size.grid.y = unsigned(ceil_div(fixed.images, fixed.thread_images));
  const auto kernel = is_half(out.dtype) ? cells_kernel<uint16_t> : cells_kernel<uint32_t>;
  return {[=](const Call& call) {
    Parameters p = fixed;
    p.source = call.input(0);
    p.target = call.output();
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
