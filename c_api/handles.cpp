#include "c_api/handles.hpp"

namespace convlite::c_api {

DType to_dtype(cvl_dtype dtype) {
  const std::optional<DType> known = dtype_from_number(dtype);
  if (!known) fail(ErrorCode::InvalidArgument, dtype, " is not an element type");
  return *known;
}

Shape to_shape(int32_t rank, const int64_t* values, const char* name) {
  require(rank >= 0 && rank <= kMaxRank, "the rank is ", rank, ", but must be from 0 to ", kMaxRank);
  return Shape(need_array(values, rank, name));
}

Place to_place(cvl_device device) {
  if (device == CVL_DEVICE_CPU) return {};
  require(device / CVL_DEVICE_CUDA == 1, device, " is not a device: use CVL_DEVICE_CPU or CVL_DEVICE_CUDA + N");
  return {Place::Kind::Cuda, device - CVL_DEVICE_CUDA};
}

std::vector<Tensor> need_tensors(const cvl_tensor* const* handles, size_t count, const char* name) {
  std::vector<Tensor> tensors;
  for (const cvl_tensor* handle : need_array(handles, count, name)) {
    require(handle != nullptr, "entry ", tensors.size(), " of \"", name, "\" is null");
    tensors.push_back(handle->tensor);
  }
  return tensors;
}

UserData::~UserData() {
  if (release_ != nullptr) guard([this] { release_(user_); });
}

}  // namespace convlite::c_api
