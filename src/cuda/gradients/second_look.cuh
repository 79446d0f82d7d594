// Some fast paths multiply real numbers by zeros that are no part of the sum, which makes a NaN of an infinity or NaN
// that the result does not depend on. So they work out again, plainly, just the results that came out as NaN.
#pragma once

#include "cuda/conv/windows.cuh"
#include "ops/gradients.hpp"

namespace convlite::cuda {

/// Replaces `result` by `plain_sum()` if it is NaN.
template <class T, class PlainSum>
__device__ __forceinline__ void redo_if_nan(T& result, PlainSum plain_sum) {
  __threadfence_block();  // This thread stored it as part of a vector, which the compiler takes for another object.
  if (isnan(float(result))) result = T(plain_sum());
}

/// One result of a plain or transposed `Conv` with no activation.
struct PlainConv {
  PlainConv() = default;
  /// The convolution's inputs are the problem's, from `first` on.
  PlainConv(const ops::Conv& conv, const Problem& problem, int first)
      : y(conv.window.y, int(problem.input(first).shape[2])),
        x(conv.window.x, int(problem.input(first).shape[3])),
        is_transposed(conv.kind == ops::Conv::Kind::Transposed),
        group_inputs(int(problem.input(first).shape[1] / conv.groups)),
        group_outputs(int(problem.output().shape[1] / conv.groups)) {
    for (int i = 0; i < ops::kProductInputs; ++i) inputs[i] = StridedFloats(problem.input(first + i));
  }

  void bind(const Call& call, int first) {
    for (int i = 0; i < ops::kProductInputs; ++i) inputs[i].data = call.input(first + i);
  }

  __device__ float at(int64_t image, int output, int row, int column) const {
    const int first_input = output / group_outputs * group_inputs;
    float sum = 0;
#pragma unroll 1
    for (int tap = 0; tap < y.size * x.size && !isnan(sum); ++tap) {
      const int down = tap / x.size;
      const int across = tap % x.size;
      const int source_row = source(y, row, down);
      const int source_column = source(x, column, across);
      const bool inside = y.holds(source_row) && x.holds(source_column);
      if (is_transposed && !inside) continue;
      float tap_sum = 0;
#pragma unroll 1
      for (int i = 0; i < group_inputs; ++i) {
        const int channel = first_input + i;
        tap_sum += (inside ? inputs[ops::kInput].at(image, channel, source_row, source_column) : 0) *
                   inputs[ops::kWeight].at(is_transposed ? channel : output, is_transposed ? output % group_outputs : i,
                                           down, across);
      }
      sum += tap_sum;
    }
    if (inputs[ops::kScale].data != nullptr) sum *= inputs[ops::kScale].at(output);
    if (inputs[ops::kBias].data != nullptr) sum += inputs[ops::kBias].at(output);
    if (inputs[ops::kResidual].data != nullptr) sum += inputs[ops::kResidual].at(image, output, row, column);
    return sum;
  }

  /// Where a tap of a result reads, which may be outside.
  __device__ int source(const DeviceAxis& axis, int result, int tap) const {
    if (!is_transposed) return axis.source(result, tap);
    const int distance = result - axis.source(0, tap);
    return distance % axis.stride == 0 ? distance / axis.stride : -1;
  }

  StridedFloats inputs[ops::kProductInputs];
  DeviceAxis y;
  DeviceAxis x;
  bool is_transposed;
  int group_inputs;
  int group_outputs;
};

/// One sum of a `FilterGradient`, before it is scaled.
struct PlainFilterGradient {
  using Op = ops::FilterGradient;

  PlainFilterGradient() = default;
  explicit PlainFilterGradient(const Problem& problem)
      : pictures(problem.input(Op::kPictures)),
        gradient(problem.input(Op::kGradient)),
        y(problem.op.as<Op>()->window.y, int(problem.input(Op::kPictures).shape[2])),
        x(problem.op.as<Op>()->window.x, int(problem.input(Op::kPictures).shape[3])),
        images(int(problem.input(Op::kGradient).shape[0])),
        rows(int(problem.input(Op::kGradient).shape[2])),
        columns(int(problem.input(Op::kGradient).shape[3])) {}

  void bind(const Call& call) {
    pictures.data = call.input(Op::kPictures);
    gradient.data = call.input(Op::kGradient);
  }

  /// `channel` counts those of all groups.
  template <class T>
  __device__ float at(int filter, int channel, int down, int across) const {
    double sum = 0;
#pragma unroll 1
    for (int line = 0; line < images * rows && !isnan(sum); ++line) {
      const int row = y.source(line % rows, down);
      const T* const pixels = static_cast<const T*>(pictures.data) + pictures.offset(line / rows, channel, row);
      const T* const factors = static_cast<const T*>(gradient.data) + gradient.offset(line / rows, filter, line % rows);
#pragma unroll 4
      for (int i = 0; i < columns; ++i) {
        const int column = x.source(i, across);
        const float pixel = y.holds(row) && x.holds(column) ? float(pixels[column * pictures.strides[3]]) : 0;
        sum += pixel * float(factors[i * gradient.strides[3]]);
      }
    }
    return float(sum);
  }

  StridedFloats pictures;
  StridedFloats gradient;
  DeviceAxis y;
  DeviceAxis x;
  int images;
  int rows;  ///< Of the gradient, as are the columns.
  int columns;
};

}  // namespace convlite::cuda
