#include "core/tensor.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "core/device.hpp"
#include "core/error.hpp"
#include "core/unaligned.hpp"

namespace convlite {
namespace {

template <class T>
T load(const void* data, int64_t offset) {
  return load_unaligned(static_cast<const T*>(data) + offset);
}

template <class T>
void store(void* data, int64_t offset, T value) {
  std::memcpy(static_cast<char*>(data) + offset * int64_t(sizeof(T)), &value, sizeof(T));
}

int64_t truncate_to(DType dtype, double value) {
  if (dtype == DType::Bool) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const int value_bits = bit_width(dtype) - (is_signed_integer(dtype) ? 1 : 0);
  const double limit = std::ldexp(1.0, value_bits);
  if (value >= limit) return int64_t(std::numeric_limits<uint64_t>::max() >> (64 - value_bits));
  if (is_signed_integer(dtype)) return int64_t(std::max(value, -limit));
  return int64_t(uint64_t(std::max(value, 0.0)));
}

template <class T>
void move_row(const Tensor& from, int64_t source, int64_t source_step, const Tensor& to, int64_t target,
              int64_t target_step, int64_t count) {
  if (source_step == 1 && target_step == 1) {
    std::memmove(to.as<char>() + target * int64_t(sizeof(T)), from.as<char>() + source * int64_t(sizeof(T)),
                 count * sizeof(T));
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    store(to.data, target + i * target_step, load<T>(from.data, source + i * source_step));
}

void convert_row(const Tensor& from, int64_t source, int64_t source_step, const Tensor& to, int64_t target,
                 int64_t target_step, int64_t count) {
  const bool through_reals = is_float(from.dtype) || is_float(to.dtype);
  for (int64_t i = 0; i < count; ++i, source += source_step, target += target_step) {
    through_reals ? to.set_real(target, from.real(source)) : to.set_integer(target, from.integer(source));
  }
}

auto row_copier(DType from, DType to) {
  switch (from == to ? bit_width(to) : 0) {
    case 8:
      return &move_row<uint8_t>;
    case 16:
      return &move_row<uint16_t>;
    case 32:
      return &move_row<uint32_t>;
    case 64:
      return &move_row<uint64_t>;
    default:
      return &convert_row;
  }
}

}  // namespace

std::string to_string(const TensorType& type) { return text(type.dtype, type.shape); }

std::string to_string(const Place& place) { return place.is_host() ? "cpu" : text("cuda:", place.index); }

Layout::Extent Layout::extent() const {
  if (shape.count() == 0) return {};
  int64_t before = 0;
  int64_t after = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    (strides[axis] < 0 ? before : after) += (shape[axis] - 1) * std::abs(strides[axis]);
  }
  return {-byte_size(dtype, before), byte_size(dtype, after + 1)};
}

Tensor Tensor::empty(const TensorType& type) { return allocate_tensor(*host_allocator(), type, Place{}); }

Tensor Tensor::from_reals(const TensorType& type, std::span<const double> values) {
  require(int64_t(values.size()) == type.shape.count(), values.size(), " values do not fill ", type);
  Tensor result = empty(type);
  for (size_t i = 0; i < values.size(); ++i) result.set_real(int64_t(i), values[i]);
  return result;
}

Tensor Tensor::from_integers(const TensorType& type, std::span<const int64_t> values) {
  require(int64_t(values.size()) == type.shape.count(), values.size(), " values do not fill ", type);
  Tensor result = empty(type);
  for (size_t i = 0; i < values.size(); ++i) result.set_integer(int64_t(i), values[i]);
  return result;
}

double Tensor::real(int64_t offset) const {
  switch (dtype) {
    case DType::F32:
      return load<float>(data, offset);
    case DType::F64:
      return load<double>(data, offset);
    case DType::F16:
      return f16_to_float(load<uint16_t>(data, offset));
    case DType::BF16:
      return bf16_to_float(load<uint16_t>(data, offset));
    case DType::U64:
      return double(load<uint64_t>(data, offset));
    default:
      return double(integer(offset));
  }
}

int64_t Tensor::integer(int64_t offset) const {
  const auto nibble = [&] { return (load<uint8_t>(data, offset >> 1) >> (4 * (offset & 1))) & 15; };
  switch (dtype) {
    case DType::Bool:
      return load<uint8_t>(data, offset) != 0 ? 1 : 0;
    case DType::U4:
      return nibble();
    case DType::I4:
      return (nibble() ^ 8) - 8;
    case DType::U8:
      return load<uint8_t>(data, offset);
    case DType::I8:
      return load<int8_t>(data, offset);
    case DType::U16:
      return load<uint16_t>(data, offset);
    case DType::I16:
      return load<int16_t>(data, offset);
    case DType::U32:
      return load<uint32_t>(data, offset);
    case DType::I32:
      return load<int32_t>(data, offset);
    case DType::U64:
    case DType::I64:
      return load<int64_t>(data, offset);
    default:
      return truncate_to(DType::I64, real(offset));
  }
}

void Tensor::set_real(int64_t offset, double value) const {
  switch (dtype) {
    case DType::F32:
      return store(data, offset, float(value));
    case DType::F64:
      return store(data, offset, value);
    case DType::F16:
      return store(data, offset, float_to_f16(float(value)));
    case DType::BF16:
      return store(data, offset, float_to_bf16(float(value)));
    default:
      return set_integer(offset, truncate_to(dtype, value));
  }
}

void Tensor::set_integer(int64_t offset, int64_t value) const {
  if (is_float(dtype)) return set_real(offset, double(value));
  if (dtype == DType::Bool) return store(data, offset, uint8_t(value != 0));
  switch (bit_width(dtype)) {
    case 8:
      return store(data, offset, uint8_t(value));
    case 16:
      return store(data, offset, uint16_t(value));
    case 32:
      return store(data, offset, uint32_t(value));
    case 64:
      return store(data, offset, value);
    default: {
      const int shift = 4 * int(offset & 1);
      const int other = load<uint8_t>(data, offset >> 1) & (0xF0 >> shift);
      return store(data, offset >> 1, uint8_t(other | ((value & 15) << shift)));
    }
  }
}

std::vector<double> Tensor::reals() const {
  std::vector<double> values(shape.count());
  copy_elements(*this, {row_major({DType::F64, shape}), values.data()});
  return values;
}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> values(shape.count());
  copy_elements(*this, {row_major({DType::I64, shape}), values.data()});
  return values;
}

void copy_elements(const Tensor& from, const Tensor& to) {
  if (to.shape.count() == 0) return;
  Shape shape = to.shape;
  std::array strides{to.strides, from.strides};
  simplify_loop(shape, strides);
  const auto copy_row = row_copier(from.dtype, to.dtype);
  for_each_index(shape.sub(0, shape.rank() - 1), [&](const Shape& row) {
    copy_row(from, offset_of(row, strides[1]), strides[1].back(), to, offset_of(row, strides[0]), strides[0].back(),
             shape.back());
  });
}

}  // namespace convlite
