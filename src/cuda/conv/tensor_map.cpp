#include "cuda/conv/tensor_map.hpp"

#include <array>

#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/exit.hpp"

namespace convlite::cuda {
namespace {

CUtensorMapDataType bits_of_size(int bytes) {
  return bytes == 4   ? CU_TENSOR_MAP_DATA_TYPE_UINT32
         : bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                      : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

CUtensorMapSwizzle swizzle_of(int row_bytes) {
  return row_bytes == 32   ? CU_TENSOR_MAP_SWIZZLE_32B
         : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                           : CU_TENSOR_MAP_SWIZZLE_128B;
}

}  // namespace

CUtensorMap BoxMap::at(const void* address) const {
  const Visit visit;
  static auto* const encode = driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  constexpr std::array<uint32_t, 5> kSteps{1, 1, 1, 1, 1};
  std::array<uint64_t, kSteps.size()> sizes{};
  std::array<uint64_t, kSteps.size()> strides{};
  std::array<uint32_t, kSteps.size()> box{};
  unsigned rank = 0;
  for (; rank < axes.size() && axes[rank].size > 0; ++rank) {
    sizes[rank] = axes[rank].size;
    strides[rank] = axes[rank].stride * element_bytes;
    box[rank] = axes[rank].box;
  }
  CUtensorMap map{};
  const CUresult status =
      encode(&map, bits_of_size(element_bytes), rank, const_cast<void*>(address), sizes.data(), &strides[1], box.data(),
             kSteps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(axes[0].box * element_bytes),
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) fail(ErrorCode::Device, "CUDA could not describe a tensor's boxes: error ", status);
  return map;
}

TensorMap::TensorMap(const Operand& tensor, const ops::Window& window, int grid_height, int grid_width, int rows,
                     int row_bytes)
    : shape_(tensor.shape),
      element_bytes_(int(byte_size(tensor.dtype))),
      pitch_bytes_(tensor.pixel_pitch() * element_bytes_),
      window_(window),
      y_(window.y, shape_[2], grid_height),
      x_(window.x, shape_[3], grid_width),
      rows_(rows),
      row_bytes_(row_bytes),
      is_matrix_(window.is_pointwise() && grid_height == shape_[2] && grid_width == shape_[3]) {}

CUtensorMap TensorMap::at(const void* address) const {
  const Visit visit;
  static auto* const encode = driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const int row_channels = row_bytes_ / element_bytes_;
  if (is_matrix_) {
    const BoxMap::Axis pixels{shape_[0] * shape_[2] * shape_[3], int64_t(pitch_bytes_) / element_bytes_, rows_};
    return BoxMap{element_bytes_, {{{shape_[1], 1, row_channels}, pixels}}}.at(address);
  }
  const auto height = uint64_t(shape_[2]);
  const auto width = uint64_t(shape_[3]);
  const std::array<uint64_t, 4> sizes{uint64_t(shape_[1]), width, height, uint64_t(shape_[0])};
  const std::array<uint64_t, 3> strides{pitch_bytes_, pitch_bytes_ * width, pitch_bytes_ * width * height};
  const std::array<uint32_t, 4> steps{1, uint32_t(window_.x.stride), uint32_t(window_.y.stride), 1};
  const std::array<int, 2> lower{int(x_.lower), int(y_.lower)};
  const std::array<int, 2> upper{int(x_.upper), int(y_.upper)};

  CUtensorMap map{};
  const CUresult status =
      encode(&map, bits_of_size(element_bytes_), 4, const_cast<void*>(address), sizes.data(), strides.data(),
             lower.data(), upper.data(), row_channels, rows_, steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             swizzle_of(row_bytes_), CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    fail(ErrorCode::Device, "CUDA could not describe the tensor ", shape_, ": error ", status);
  return map;
}

}  // namespace convlite::cuda
