#include "ops/contraction.hpp"
#include "core/axes.hpp"

#include "core/interrupt.hpp"

namespace convlite::ops {

Types Windows::infer(InputTypes in) const {
  const Shape& shape = in[0].shape;
  require_axis(shape, axis);
  const double last = double(count - 1) * double(step) + double(size - 1) * double(dilation);
  require(std::min({count, step, size, dilation}) > 0 && last < double(shape[axis]), count, " windows of ", size,
          " do not fit axis ", axis, " of ", shape);
  return {{in[0].dtype, spliced(shape, axis, axis + 1, {count, size})}};
}

std::optional<View> Windows::view(const Layout& x) const {
  return View{spliced(x.strides, axis, axis + 1, {x.strides[axis] * step, x.strides[axis] * dilation})};
}

Types Contract::infer(InputTypes in) const {
  const Shape& a = in[0].shape;
  const Shape& b = in[1].shape;
  const int shared = batch_axes + depth_axes;
  const auto fits = [](int axes) { return axes >= 0 && axes <= kMostAxes; };
  require(batch_axes >= 0 && fits(depth_axes) && fits(a.rank() - shared) && fits(b.rank() - shared) &&
              joined(a.sub(0, batch_axes), a.sub(a.rank() - depth_axes, a.rank())) == b.sub(0, shared) &&
              in[0].dtype == in[1].dtype && is_float(in[0].dtype),
          "cannot contract ", in[0], " with ", in[1]);
  return {{widens && is_half(in[0].dtype) ? DType::F32 : in[0].dtype,
           joined(a.sub(0, a.rank() - depth_axes), b.sub(shared, b.rank()))}};
}

void Contract::reference(const Tensors& in, const Tensors& out) const {
  const int first_column = in[0].shape.rank() - depth_axes;
  for_each_index(out[0].shape, [&](const Shape& at) {
    poll_interrupt();
    double sum = 0;
    for_each_index(in[1].shape.sub(batch_axes, batch_axes + depth_axes), [&](const Shape& depth) {
      sum += in[0].real(joined(at.sub(0, first_column), depth)) *
             in[1].real(joined(joined(at.sub(0, batch_axes), depth), at.sub(first_column, at.rank())));
    });
    out[0].set_real(at, scale * sum);
  });
}

}  // namespace convlite::ops
