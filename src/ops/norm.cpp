#include "ops/norm.hpp"

#include <cmath>

namespace convlite::ops {

Types LayerNorm::infer(InputTypes in) {
  const TensorType& x = in[kData];
  require(is_float(x.dtype) && x.shape.rank() > 0, "input is ", x, ", but must be floats with at least one axis");
  for (const int index : {kScale, kBias}) {
    const TensorType* vector = in.find(index);
    if (vector == nullptr) continue;
    require(is_float(vector->dtype) && vector->shape == Shape{x.shape.back()}, index == kScale ? "scale" : "bias",
            " is ", *vector, ", but must hold ", x.shape.back(), " floats");
  }
  return {x};
}

void LayerNorm::reference(const Tensors& in, const Tensors& out) const {
  const Tensor& x = in[kData];
  const int axis = x.shape.rank() - 1;
  const int64_t length = x.shape[axis];
  for_each_index(x.shape.with(axis, 1), [&](const Shape& row) {
    double mean = 0;
    double variance = 0;
    for (int64_t i = 0; centred && i < length; ++i) mean += x.real(row.with(axis, i));
    mean /= double(length);
    for (int64_t i = 0; i < length; ++i) variance += std::pow(x.real(row.with(axis, i)) - mean, 2) / double(length);
    for (int64_t i = 0; i < length; ++i) {
      double y = (x.real(row.with(axis, i)) - mean) / std::sqrt(variance + epsilon);
      if (in[kScale]) y *= in[kScale].real(Shape{i});
      if (in[kBias]) y += in[kBias].real(Shape{i});
      out[0].set_real(row.with(axis, i), y);
    }
  });
}

}  // namespace convlite::ops
