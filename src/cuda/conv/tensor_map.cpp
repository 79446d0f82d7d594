#include "cuda/conv/tensor_map.hpp"

#include <array>

#include "cuda/runtime/driver.hpp"

namespace convlite::cuda {

TensorMap::TensorMap(const Operand& tensor, const ops::Window& window, int grid_height, int grid_width, int rows)
    : shape_(tensor.shape),
      element_bytes_(int(byte_size(tensor.dtype))),
      pitch_bytes_(tensor.pixel_pitch() * element_bytes_),
      window_(window),
      y_(window.y, shape_[2], grid_height),
      x_(window.x, shape_[3], grid_width),
      rows_(rows),
      is_matrix_(window.is_pointwise() && grid_height == shape_[2] && grid_width == shape_[3]) {}

CUtensorMap TensorMap::at(const void* address) const {
  static auto* const encode_matrix = driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  static auto* const encode_windows = driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const auto images = uint64_t(shape_[0]);
  const auto channels = uint64_t(shape_[1]);
  const auto height = uint64_t(shape_[2]);
  const auto width = uint64_t(shape_[3]);
  const CUtensorMapDataType type = element_bytes_ == 4   ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                   : element_bytes_ == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                         : CU_TENSOR_MAP_DATA_TYPE_UINT8;
  const std::array<uint64_t, 4> sizes{channels, is_matrix_ ? images * height * width : width, height, images};
  const std::array<uint64_t, 3> strides{pitch_bytes_, pitch_bytes_ * width, pitch_bytes_ * width * height};
  const std::array<uint32_t, 4> steps{1, uint32_t(window_.x.stride), uint32_t(window_.y.stride), 1};
  const std::array<uint32_t, 2> box{uint32_t(kRowBytes / element_bytes_), uint32_t(rows_)};
  const std::array<int, 2> lower{int(x_.lower), int(y_.lower)};
  const std::array<int, 2> upper{int(x_.upper), int(y_.upper)};
  void* data = const_cast<void*>(address);

  CUtensorMap map{};
  const CUresult status =
      is_matrix_ ? encode_matrix(&map, type, 2, data, sizes.data(), strides.data(), box.data(), steps.data(),
                                 CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
                 : encode_windows(&map, type, 4, data, sizes.data(), strides.data(), lower.data(), upper.data(), box[0],
                                  box[1], steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                  CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    fail(ErrorCode::Device, "CUDA could not describe the tensor ", shape_, ": error ", status);
  return map;
}

}  // namespace convlite::cuda
