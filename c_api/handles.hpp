// What the C ABI's handles hold, and the checked conversions of its plain types.
#pragma once

#include "c_api/guard.hpp"
#include "lite/options.hpp"

struct cvl_tensor {
  convlite::Tensor tensor;
};

struct cvl_options {
  convlite::Options options;
};

namespace convlite::c_api {

DType to_dtype(cvl_dtype dtype);
Shape to_shape(int32_t rank, const int64_t* values, const char* name);
Place to_place(cvl_device device);
inline cvl_device to_device(Place place) { return place.is_host() ? CVL_DEVICE_CPU : CVL_DEVICE_CUDA + place.index; }

inline const Tensor& need_tensor(const cvl_tensor* handle, const char* name) { return need(handle, name).tensor; }
/// An absent tensor for null.
inline Tensor optional_tensor(const cvl_tensor* handle) { return handle != nullptr ? handle->tensor : Tensor{}; }
std::vector<Tensor> need_tensors(const cvl_tensor* const* handles, size_t count, const char* name);

inline Options options_or_defaults(const cvl_options* handle) {
  return handle != nullptr ? handle->options : Options{};
}

/// The user's pointer, which is released with its last holder.
class UserData {
 public:
  UserData() = default;
  UserData(const UserData&) = delete;
  UserData& operator=(const UserData&) = delete;
  ~UserData();

  void* user() const { return user_; }
  /// The last step of an entry point, since a call that fails must not release anything.
  void adopt(void* user, cvl_release_fn release) noexcept {
    user_ = user;
    release_ = release;
  }

 private:
  void* user_ = nullptr;
  cvl_release_fn release_ = nullptr;
};

}  // namespace convlite::c_api
