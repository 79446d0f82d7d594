#include "ops/columns.hpp"

#include "ops/conv.hpp"
#include "ops/views.hpp"

namespace convlite::ops {

Types Unfold::infer(InputTypes in) const {
  const Shape& x = in[0].shape;
  require(x.rank() == 4, "input ", x, " must have 4 axes");
  require(bit_width(in[0].dtype) >= 8, "input is ", in[0].dtype, ", but must have whole bytes");
  return {{in[0].dtype,
           {x[0], x[1], window.y.size, window.x.size, window.y.output_size(x[2]), window.x.output_size(x[3])}}};
}

void Unfold::reference(const Tensors& in, const Tensors& out) const {
  const Tensor& pictures = in[0];
  for_each_index(out[0].shape, [&](const Shape& at) {
    const Shape pixel{at[0], at[1], window.y.source(at[4], at[2]), window.x.source(at[5], at[3])};
    const bool inside = pixel[2] >= 0 && pixel[2] < pictures.shape[2] && pixel[3] >= 0 && pixel[3] < pictures.shape[3];
    if (is_float(pictures.dtype)) return out[0].set_real(at, inside ? pictures.real(pixel) : 0);
    out[0].set_integer(at, inside ? pictures.integer(pixel) : 0);
  });
}

Types Fold::infer(InputTypes in) const {
  const TensorType& taps = in[kTaps];
  window.y.validate();
  window.x.validate();
  require(taps.shape.rank() == 6 && taps.shape[2] == window.y.size && taps.shape[3] == window.x.size, "columns ",
          taps.shape, " do not have the kernel size ", window.y.size, "x", window.x.size);
  require(taps.dtype != DType::Bool && bit_width(taps.dtype) >= 8, "columns of ", taps.dtype, " cannot be added");
  const TensorType result{taps.dtype, {taps.shape[0], taps.shape[1], height, width}};
  if (const TensorType* start = in.find(kStart)) require(*start == result, "the picture is ", *start, ", not ", result);
  return {result};
}

void Fold::reference(const Tensors& in, const Tensors& out) const {
  const Tensor& taps = in[kTaps];
  const bool is_real = is_float(taps.dtype);
  const Tensor sums = Tensor::empty({is_real ? DType::F64 : DType::I64, out[0].shape});
  for_each_index(sums.shape, [&](const Shape& at) { sums.set_integer(at, 0); });
  if (in[kStart]) copy_elements(in[kStart], sums);
  for_each_index(taps.shape, [&](const Shape& at) {
    const int64_t y = window.y.source(at[4], flip ? window.y.size - 1 - at[2] : at[2]);
    const int64_t x = window.x.source(at[5], flip ? window.x.size - 1 - at[3] : at[3]);
    if (y < 0 || y >= height || x < 0 || x >= width) return;
    const Shape pixel{at[0], at[1], y, x};
    if (is_real) return sums.set_real(pixel, sums.real(pixel) + taps.real(at));
    sums.set_integer(pixel, int64_t(uint64_t(sums.integer(pixel)) + uint64_t(taps.integer(at))));
  });
  copy_elements(sums, out[0]);
}

Types DeformedTaps::infer(InputTypes in) const {
  const TensorType filter{in[kImage].dtype, {1, in[kImage].shape[1], window.y.size, window.x.size}};
  const std::array<const TensorType*, ops::kMask + 1> inputs{&in[kImage], &filter,       nullptr,       nullptr,
                                                             nullptr,     &in[kOffsets], in.find(kMask)};
  const Shape grid = Conv{Conv::Kind::Deformable, window}.infer(InputTypes(inputs))[0].shape;
  return {{filter.dtype, {grid[0], filter.shape[1], window.y.size, window.x.size, grid[2], grid[3]}}};
}

/// Each tap of each channel is a convolution with a single weight of one.
void DeformedTaps::reference(const Tensors& in, const Tensors& out) const {
  const auto channels = [](const Tensor& x, int64_t start, int64_t count) {
    return x ? evaluate(Slice{1, start, count}, {x})[0] : x;
  };
  const Tensor one = Tensor::from_reals({DType::F32, {1, 1, 1, 1}}, std::array{1.0});
  const int64_t groups = in[kOffsets].shape[1] / (2 * window.taps());
  const auto only = [](const WindowAxis& axis, int64_t tap) {
    return WindowAxis{1, axis.stride, 1, axis.pad_begin - tap * axis.dilation,
                      axis.pad_end - (axis.size - 1 - tap) * axis.dilation};
  };
  for_each_index(out[0].shape.sub(1, 4), [&](const Shape& at) {
    const int64_t tap = at[0] / (in[kImage].shape[1] / groups) * window.taps() + at[1] * window.x.size + at[2];
    const Tensor plane = evaluate(Conv{Conv::Kind::Deformable, {only(window.y, at[1]), only(window.x, at[2])}},
                                  {channels(in[kImage], at[0], 1),
                                   one,
                                   {},
                                   {},
                                   {},
                                   channels(in[kOffsets], 2 * tap, 2),
                                   channels(in[kMask], tap, 1)})[0];
    for_each_index(plane.shape,
                   [&](const Shape& p) { out[0].set_real({p[0], at[0], at[1], at[2], p[2], p[3]}, plane.real(p)); });
  });
}

}  // namespace convlite::ops
