// Strided tensors, and element access on the host.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.hpp"
#include "core/shape.hpp"

namespace convlite {

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

/// As "float32[1,3,224,224]".
std::string to_string(const TensorType& type);

/// Where memory lives.
struct Place {
  enum class Kind : int32_t { Cpu, Cuda };
  Kind kind = Kind::Cpu;
  int32_t index = 0;

  bool is_host() const { return kind == Kind::Cpu; }
  bool operator==(const Place&) const = default;
};

/// As "cpu" or "cuda:0".
std::string to_string(const Place& place);

/// A type with strides, which count elements and may be zero or negative.
struct Layout : TensorType {
  Shape strides;

  static Layout row_major(const TensorType& type) { return {type, row_major_strides(type.shape)}; }
  bool is_row_major() const { return convlite::is_row_major(shape, strides); }

  /// The bytes that the elements span, relative to the first element's address.
  struct Extent {
    int64_t begin = 0;
    int64_t end = 0;
    int64_t size() const { return end - begin; }
  };
  Extent extent() const;

  bool operator==(const Layout&) const = default;
};

/// A view of memory. Copies share it; `owner` keeps it alive, and is null for borrowed memory.
/// An absent optional operand is a default-constructed tensor, which tests false.
struct Tensor : Layout {
  void* data = nullptr;
  std::shared_ptr<void> owner = nullptr;
  Place place = {};

  /// Row-major and uninitialised, on the host.
  static Tensor empty(const TensorType& type);
  /// Row-major on the host, converted from `values`.
  static Tensor from_reals(const TensorType& type, std::span<const double> values);
  static Tensor from_integers(const TensorType& type, std::span<const int64_t> values);

  explicit operator bool() const { return data != nullptr; }
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  // Element access, for host tensors. Offsets count elements. These convert as `ops::Copy` does.
  double real(int64_t offset) const;
  int64_t integer(int64_t offset) const;
  void set_real(int64_t offset, double value) const;
  void set_integer(int64_t offset, int64_t value) const;
  double real(const Shape& index) const { return real(offset_of(index, strides)); }
  int64_t integer(const Shape& index) const { return integer(offset_of(index, strides)); }
  void set_real(const Shape& index, double value) const { set_real(offset_of(index, strides), value); }
  void set_integer(const Shape& index, int64_t value) const { set_integer(offset_of(index, strides), value); }
  /// Every element, in row-major order.
  std::vector<double> reals() const;
  std::vector<int64_t> integers() const;
};

/// Copies between host tensors of one shape, converting the type.
void copy_elements(const Tensor& from, const Tensor& to);

}  // namespace convlite
