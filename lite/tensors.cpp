#include "lite/tensors.hpp"

#include "lite/kernels/kernels.hpp"
#include "lite/places.hpp"
#include "ops/views.hpp"

namespace convlite {
namespace {

void check_reach(const Layout& layout) {
  constexpr double kMostElements = 0x1p56;
  double reach = 0;
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    reach += double(layout.shape[axis]) * std::abs(double(layout.strides[axis]));
  }
  require(reach <= kMostElements, "strides ", layout.strides, " reach past any memory");
}

Tensor allocate_like(const Tensor& tensor) {
  return allocate_tensor(*device_at(tensor.place).allocator(), tensor, tensor.place);
}

}  // namespace

Tensor wrap_tensor(const TensorType& type, const std::optional<Shape>& strides, Place place, void* data, size_t bytes) {
  // A tensor without an address stands for an absent one, so an empty one gets an address that nothing reads.
  alignas(kAllocationAlignment) static char nowhere;
  const bool empty = type.shape.count() == 0;
  Tensor tensor{
      {type, strides && !empty ? *strides : row_major_strides(type.shape)}, empty ? &nowhere : data, nullptr, place};
  if (empty) return tensor;
  require(data != nullptr, "the data of ", type, " is null");
  check_reach(tensor);
  const int64_t needed = tensor.extent().end;
  require(size_t(needed) <= bytes, type, " needs ", needed, " bytes, but its buffer has ", bytes);
  return tensor;
}

bool ranges_meet(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& each) { return reinterpret_cast<intptr_t>(each.data); };
  const Layout::Extent first = a.extent();
  const Layout::Extent second = b.extent();
  return first.size() > 0 && second.size() > 0 && start(a) + first.begin < start(b) + second.end &&
         start(b) + second.begin < start(a) + first.end;
}

Tensor view_of(const Tensor& tensor, const Op& view) {
  const TensorType* const input = &tensor;
  const TensorType type = view.infer(InputTypes({&input, 1}))[0];
  require(view.view(tensor).has_value(), "shape ", tensor.shape, " with strides ", tensor.strides,
          " cannot be viewed as ", type.shape, ": copy it first");
  Tensor result = evaluate(view, {tensor})[0];
  result.place = tensor.place;
  return result;
}

Tensor reshaped(const Tensor& tensor, Shape shape) {
  if (int64_t* open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = tensor.shape.count() / std::max<int64_t>(shape.count(), 1);
  }
  return view_of(tensor, ops::Reshape{shape});
}

void copy_tensor(const Tensor& from, const Tensor& to, void* stream) {
  require(TensorType(from) == TensorType(to), "cannot copy ", TensorType(from), " to ", TensorType(to));
  if (from.place.is_host() && to.place.is_host()) return copy_elements(from, to);
  const bool crosses = from.place != to.place;
  if (crosses && !from.place.is_host() && !to.place.is_host()) {
    fail(ErrorCode::Unsupported, "cannot copy from ", from.place, " straight to ", to.place, ": go through the host");
  }
  const std::shared_ptr<Stream> queue = stream_at(from.place.is_host() ? to.place : from.place, stream);
  Tensor dense;
  if (from.is_row_major() && to.is_row_major()) {
    queue->copy(from.data, to.data, from.extent().end);
  } else if (crosses || ranges_meet(from, to)) {
    dense = allocate_like(from.is_row_major() ? to : from);
    copy_tensor(from, dense, stream);
    copy_tensor(dense, to, stream);
  } else {
    Tensor out = to;
    kernels::cast(from, to.dtype, {out, stream});
  }
  if (crosses) queue->synchronize();
}

Tensor copy_to_host(const Tensor& tensor, void* stream) {
  Tensor copy = Tensor::empty(tensor);
  copy_tensor(tensor, copy, stream);
  return copy;
}

void fill_tensor(const Tensor& tensor, double value, void* stream) {
  if (bit_width(tensor.dtype) >= 8) return kernels::fill(tensor, value, stream);
  const Tensor scalar = Tensor::from_reals({tensor.dtype, {}}, {&value, 1});
  copy_tensor(view_of(scalar, ops::Expand{tensor.shape}), tensor, stream);
}

}  // namespace convlite
