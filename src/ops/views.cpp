#include "ops/views.hpp"
#include "core/axes.hpp"

namespace convlite::ops {

Types Reshape::infer(InputTypes in) const {
  require(shape.count() == in[0].shape.count(), "cannot reshape ", in[0].shape, " to ", shape);
  return {{in[0].dtype, shape}};
}

std::optional<View> Reshape::view(const Layout& x) const {
  const std::optional<Shape> strides = reshaped_strides(x.shape, x.strides, shape);
  return strides ? std::optional(View{*strides}) : std::nullopt;
}

Types Transpose::infer(InputTypes in) const {
  bool valid = order.rank() == in[0].shape.rank();
  for (int axis = 0; axis < order.rank(); ++axis) valid = valid && std::count(order.begin(), order.end(), axis) == 1;
  require(valid, order, " is not an order of the axes of ", in[0].shape);
  return {{in[0].dtype, in[0].shape.permuted(order)}};
}

std::optional<View> Transpose::view(const Layout& x) const { return View{x.strides.permuted(order)}; }

Types Slice::infer(InputTypes in) const {
  const Shape& shape = in[0].shape;
  require_axis(shape, axis);
  const auto inside = [&](double position) { return position >= 0 && position < double(shape[axis]); };
  require(
      count == 0 || (count > 0 && inside(double(start)) && inside(double(start) + double(count - 1) * double(step))),
      count, " elements from ", start, " in steps of ", step, " leave axis ", axis, " of ", shape);
  return {{in[0].dtype, shape.with(axis, count)}};
}

std::optional<View> Slice::view(const Layout& x) const {
  const int64_t stride = x.strides[axis];
  return View{x.strides.with(axis, count > 1 ? stride * step : stride), count > 0 ? start * stride : 0};
}

Types Expand::infer(InputTypes in) const {
  require(broadcast(in[0].shape, shape) == shape, "cannot broadcast ", in[0].shape, " to ", shape);
  return {{in[0].dtype, shape}};
}

std::optional<View> Expand::view(const Layout& x) const {
  Shape strides = Shape::filled(shape.rank() - x.shape.rank(), 0);
  for (int axis = 0; axis < x.shape.rank(); ++axis) strides.push_back(x.shape[axis] == 1 ? 0 : x.strides[axis]);
  return View{strides};
}

Types Concat::infer(InputTypes in) const {
  require_axis(in[0].shape, axis);
  TensorType result = in[0];
  for (int i = 1; i < in.size(); ++i) {
    require(in[i].dtype == result.dtype && in[i].shape.with(axis, 0) == result.shape.with(axis, 0), "cannot join ",
            in[0], " and ", in[i], " along axis ", axis);
    result.shape[axis] += in[i].shape[axis];
    result.shape.count();
  }
  return {result};
}

void Concat::reference(const Tensors& in, const Tensors& out) const {
  int64_t start = 0;
  for (int i = 0; i < in.size(); start += in[i++].shape[axis]) {
    copy_elements(in[i], evaluate(Slice{axis, start, in[i].shape[axis]}, {out[0]})[0]);
  }
}

std::optional<Shape> strides_before(const Op& op, const Shape& input, const Layout& result) {
  if (const auto* transpose = op.as<Transpose>()) return result.strides.permuted(inverse_order(transpose->order));
  return op.as<Reshape>() != nullptr ? reshaped_strides(result.shape, result.strides, input) : std::nullopt;
}

}  // namespace convlite::ops
