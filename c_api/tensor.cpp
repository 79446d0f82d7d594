#include "c_api/handles.hpp"
#include "lite/places.hpp"
#include "lite/tensors.hpp"
#include "ops/views.hpp"

using namespace convlite;
using namespace convlite::c_api;

const char* cvl_dtype_name(cvl_dtype dtype) {
  const std::optional<DType> known = dtype_from_number(dtype);
  return known ? to_string(*known).data() : nullptr;  // NOLINT(bugprone-suspicious-stringview-data-usage): a literal
}

int32_t cvl_dtype_bits(cvl_dtype dtype) {
  const std::optional<DType> known = dtype_from_number(dtype);
  return known ? bit_width(*known) : 0;
}

cvl_status cvl_tensor_create(cvl_dtype dtype, int32_t rank, const int64_t* shape, cvl_device device,
                             cvl_tensor** tensor) {
  return create(tensor, "tensor", [&] {
    const Place place = to_place(device);
    return allocate_tensor(*device_at(place).allocator(), {to_dtype(dtype), to_shape(rank, shape, "shape")}, place);
  });
}

cvl_status cvl_tensor_create_pinned(cvl_dtype dtype, int32_t rank, const int64_t* shape, cvl_device device,
                                    cvl_tensor** tensor) {
  return create(tensor, "tensor", [&] {
    const TensorType type{to_dtype(dtype), to_shape(rank, shape, "shape")};
    return allocate_tensor(*device_at(to_place(device)).pinned_allocator(), type, Place{});
  });
}

cvl_status cvl_tensor_wrap(cvl_dtype dtype, int32_t rank, const int64_t* shape, const int64_t* strides,
                           cvl_device device, void* data, size_t bytes, cvl_release_fn release, void* user,
                           cvl_tensor** tensor) {
  return guard([&] {
    cvl_tensor*& handle = need(tensor, "tensor");
    const TensorType type{to_dtype(dtype), to_shape(rank, shape, "shape")};
    const auto given_strides = strides != nullptr ? std::optional(to_shape(rank, strides, "strides")) : std::nullopt;
    Tensor view = wrap_tensor(type, given_strides, to_place(device), data, bytes);
    const auto owner = release != nullptr ? std::make_shared<UserData>() : nullptr;
    view.owner = owner;
    handle = new cvl_tensor{std::move(view)};
    if (owner) owner->adopt(user, release);
  });
}

void cvl_tensor_destroy(cvl_tensor* tensor) { delete tensor; }

cvl_dtype cvl_tensor_dtype(const cvl_tensor* tensor) { return tensor != nullptr ? cvl_dtype(tensor->tensor.dtype) : 0; }

int32_t cvl_tensor_rank(const cvl_tensor* tensor) { return tensor != nullptr ? tensor->tensor.shape.rank() : 0; }

const int64_t* cvl_tensor_shape(const cvl_tensor* tensor) {
  return tensor != nullptr ? tensor->tensor.shape.begin() : nullptr;
}

const int64_t* cvl_tensor_strides(const cvl_tensor* tensor) {
  return tensor != nullptr ? tensor->tensor.strides.begin() : nullptr;
}

int64_t cvl_tensor_count(const cvl_tensor* tensor) { return tensor != nullptr ? tensor->tensor.shape.count() : 0; }

int32_t cvl_tensor_is_contiguous(const cvl_tensor* tensor) {
  return int32_t(tensor != nullptr && tensor->tensor.is_row_major());
}

cvl_device cvl_tensor_device(const cvl_tensor* tensor) {
  return tensor != nullptr ? to_device(tensor->tensor.place) : 0;
}

void* cvl_tensor_data(const cvl_tensor* tensor) { return tensor != nullptr ? tensor->tensor.data : nullptr; }

cvl_status cvl_tensor_share(const cvl_tensor* tensor, cvl_tensor** view) {
  return create(view, "view", [&] { return need_tensor(tensor, "tensor"); });
}

cvl_status cvl_tensor_slice(const cvl_tensor* tensor, int32_t axis, int64_t start, int64_t count, int64_t step,
                            cvl_tensor** view) {
  return create(view, "view", [&] {
    const Tensor& whole = need_tensor(tensor, "tensor");
    return view_of(whole, ops::Slice{resolve_axis(axis, whole.shape.rank()), start, count, step});
  });
}

cvl_status cvl_tensor_reshape(const cvl_tensor* tensor, int32_t rank, const int64_t* shape, cvl_tensor** view) {
  return create(view, "view", [&] { return reshaped(need_tensor(tensor, "tensor"), to_shape(rank, shape, "shape")); });
}

cvl_status cvl_tensor_transpose(const cvl_tensor* tensor, int32_t rank, const int64_t* order, cvl_tensor** view) {
  return create(view, "view",
                [&] { return view_of(need_tensor(tensor, "tensor"), ops::Transpose{to_shape(rank, order, "order")}); });
}

cvl_status cvl_tensor_copy(const cvl_tensor* from, const cvl_tensor* to, cvl_stream stream) {
  return guard([&] { copy_tensor(need_tensor(from, "from"), need_tensor(to, "to"), stream); });
}

cvl_status cvl_tensor_fill(const cvl_tensor* tensor, double value, cvl_stream stream) {
  return guard([&] { fill_tensor(need_tensor(tensor, "tensor"), value, stream); });
}
