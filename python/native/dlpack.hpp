// The structures of DLPack 1.3 that the module reads and writes. Their layouts are fixed by that protocol.
#pragma once

#include <cstdint>

namespace convlite::python::dlpack {

struct Version {
  uint32_t major;
  uint32_t minor;
};

enum DeviceType : int32_t { kNoDevice = 0, kCpu = 1, kCuda = 2, kCudaHost = 3, kCudaManaged = 13 };

struct Device {
  DeviceType type;
  int32_t index;
};

enum TypeCode : uint8_t { kInt = 0, kUnsigned = 1, kFloat = 2, kBfloat = 4, kBool = 6 };

struct DataType {
  TypeCode code;
  uint8_t bits;
  uint16_t lanes;
};

struct Tensor {
  void* data;
  Device device;
  int32_t rank;
  DataType dtype;
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset;
};

/// What producers from before version 1 give.
struct Unversioned {
  static constexpr const char* kCapsule = "dltensor";
  static constexpr const char* kUsedCapsule = "used_dltensor";
  Tensor tensor;
  void* manager;
  void (*deleter)(Unversioned* self);
};

inline constexpr uint64_t kReadOnly = 1;
inline constexpr uint64_t kCopied = 2;
inline constexpr uint64_t kPaddedToBytes = 4;

struct Versioned {
  static constexpr const char* kCapsule = "dltensor_versioned";
  static constexpr const char* kUsedCapsule = "used_dltensor_versioned";
  Version version;
  void* manager;
  void (*deleter)(Versioned* self);
  uint64_t flags;
  Tensor tensor;
};

/// A tensor type's C functions, which spare a call the cost of `__dlpack__`. Each sets a Python error on failure.
struct ExchangeApi {
  static constexpr const char* kCapsule = "dlpack_exchange_api";
  Version version;
  const ExchangeApi* older;
  void* allocate;
  int (*export_tensor)(void* object, Versioned** tensor);
  void* import_tensor;
  int (*view_tensor)(void* object, Tensor* tensor);  ///< May be null.
  int (*current_stream)(DeviceType type, int32_t index, void** stream);
};

}  // namespace convlite::python::dlpack
