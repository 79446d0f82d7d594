#include "ops/indexing.hpp"

#include <cmath>
#include <numeric>

#include "core/axes.hpp"
#include "ops/elementwise.hpp"

namespace convlite::ops {
namespace {

void validate_axis(const TensorType& data, int axis) {
  require_axis(data.shape, axis);
  if (bit_width(data.dtype) < 8) fail(ErrorCode::Unsupported, data.dtype, " elements cannot be indexed");
}

void validate_indices(const TensorType& data, const TensorType& indices, int axis) {
  validate_axis(data, axis);
  require(indices.dtype == DType::I64 && indices.shape.with(axis, 0) == data.shape.with(axis, 0), "indices ", indices,
          " must be int64, and match data ", data.shape, " on every axis but ", axis);
}

/// The element of `data` that the index at `at` names, if it is inside.
std::optional<Shape> indexed(const Shape& data, const Tensor& indices, const Shape& at, int axis) {
  const int64_t index = indices.integer(at);
  if (index < -data[axis] || index >= data[axis]) return std::nullopt;
  return at.with(axis, index < 0 ? index + data[axis] : index);
}

/// One element, as a tensor without axes.
Tensor element(const Tensor& tensor, const Shape& at) {
  return {{{tensor.dtype, {}}, {}}, tensor.as<char>() + offset_of(at, tensor.strides) * byte_size(tensor.dtype)};
}

bool is_less(const Tensor& x, const Shape& a, const Shape& b) {
  if (is_float(x.dtype)) return std::isnan(x.real(b)) ? !std::isnan(x.real(a)) : x.real(a) < x.real(b);
  return is_signed_integer(x.dtype) ? x.integer(a) < x.integer(b) : uint64_t(x.integer(a)) < uint64_t(x.integer(b));
}

}  // namespace

Types Gather::infer(InputTypes in) const {
  validate_indices(in[kData], in[kIndices], axis);
  return {{in[kData].dtype, in[kIndices].shape}};
}

void Gather::reference(const Tensors& in, const Tensors& out) const {
  const Tensor& data = in[kData];
  for_each_index(out[0].shape, [&](const Shape& at) {
    const std::optional<Shape> source = indexed(data.shape, in[kIndices], at, axis);
    if (source && is_float(data.dtype)) return out[0].set_real(at, data.real(*source));
    out[0].set_integer(at, source ? data.integer(*source) : 0);
  });
}

Types Scatter::infer(InputTypes in) const {
  validate_indices(in[kData], in[kIndices], axis);
  const TensorType updates{in[kData].dtype, in[kIndices].shape};
  require(in[kUpdates] == updates, "updates are ", in[kUpdates], ", not ", updates);
  return {in[kData]};
}

void Scatter::reference(const Tensors& in, const Tensors& out) const {
  using enum Binary::Kind;
  const Binary combine{kind == Kind::Add ? Add : kind == Kind::Mul ? Mul : kind == Kind::Min ? Min : Max};
  copy_elements(in[kData], out[0]);
  for_each_index(in[kIndices].shape, [&](const Shape& at) {
    const std::optional<Shape> position = indexed(out[0].shape, in[kIndices], at, axis);
    if (!position) return;
    const Tensor target = element(out[0], *position);
    const Tensor update = element(in[kUpdates], at);
    if (kind == Kind::Replace) return copy_elements(update, target);
    combine.reference(std::vector{target, update}, std::vector{target});
  });
}

Types TopK::infer(InputTypes in) const {
  validate_axis(in[0], axis);
  require(count >= 0 && count <= in[0].shape[axis], "cannot take ", count, " elements from axis ", axis, " of ",
          in[0].shape);
  return {{DType::I64, in[0].shape.with(axis, count)}};
}

void TopK::reference(const Tensors& in, const Tensors& out) const {
  std::vector<int64_t> order(in[0].shape[axis]);
  for_each_index(in[0].shape.with(axis, 1), [&](const Shape& line) {
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return is_less(in[0], line.with(axis, largest ? b : a), line.with(axis, largest ? a : b));
    });
    for (int64_t i = 0; i < count; ++i) out[0].set_integer(line.with(axis, i), order[i]);
  });
}

Types CumSum::infer(InputTypes in) const {
  validate_axis(in[0], axis);
  require(in[0].dtype != DType::Bool, "input is bool, not a number type");
  return {in[0]};
}

void CumSum::reference(const Tensors& in, const Tensors& out) const {
  for_each_index(in[0].shape.with(axis, 1), [&](const Shape& line) {
    double real = 0;
    uint64_t integer = 0;
    for (int64_t i = 0; i < in[0].shape[axis]; ++i) {
      const Shape at = line.with(axis, i);
      if (is_float(in[0].dtype)) {
        out[0].set_real(at, real += in[0].real(at));
      } else {
        out[0].set_integer(at, int64_t(integer += in[0].integer(at)));
      }
    }
  });
}

}  // namespace convlite::ops
