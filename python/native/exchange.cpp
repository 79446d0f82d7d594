#include "exchange.hpp"

#include <pybind11/numpy.h>

#include <array>
#include <utility>

#include "dlpack.hpp"

namespace convlite::python {
namespace {

constexpr size_t kTrustedSize = SIZE_MAX;  // Producers vouch for their memory.
constexpr uintptr_t kLegacyStream = 1;     // cudaStreamLegacy, as DLPack names the default stream.

struct TypeRow {
  cvl_dtype dtype;
  dlpack::TypeCode code;
  char numpy_kind;  // 0 where NumPy has no such type.
};

constexpr std::array<TypeRow, 15> kTypes{{
    {CVL_FLOAT32, dlpack::kFloat, 'f'},
    {CVL_FLOAT16, dlpack::kFloat, 'f'},
    {CVL_FLOAT64, dlpack::kFloat, 'f'},
    {CVL_BFLOAT16, dlpack::kBfloat, 0},
    {CVL_UINT8, dlpack::kUnsigned, 'u'},
    {CVL_UINT16, dlpack::kUnsigned, 'u'},
    {CVL_UINT32, dlpack::kUnsigned, 'u'},
    {CVL_UINT64, dlpack::kUnsigned, 'u'},
    {CVL_UINT4, dlpack::kUnsigned, 0},
    {CVL_INT8, dlpack::kInt, 'i'},
    {CVL_INT16, dlpack::kInt, 'i'},
    {CVL_INT32, dlpack::kInt, 'i'},
    {CVL_INT64, dlpack::kInt, 'i'},
    {CVL_INT4, dlpack::kInt, 0},
    {CVL_BOOL, dlpack::kBool, 'b'},
}};

template <class Matches>
const TypeRow* find_type(Matches matches) {
  const auto found = std::ranges::find_if(kTypes, matches);
  return found != kTypes.end() ? &*found : nullptr;
}

const TypeRow& row_of(cvl_dtype dtype) {
  return *find_type([&](const TypeRow& row) { return row.dtype == dtype; });
}

[[noreturn]] void refuse_tensor(std::string_view name, const std::string& fault) {
  refuse(std::string(name) + " " + fault);
}

/// NumPy's own type, made once.
py::dtype numpy_dtype(cvl_dtype dtype) {
  static std::array<PyObject*, CVL_INT4 + 1> known{};
  if (known[dtype] == nullptr) known[dtype] = py::dtype(cvl_dtype_name(dtype)).release().ptr();
  return py::reinterpret_borrow<py::dtype>(known[dtype]);
}

cvl_dtype dtype_of(const py::array& array, std::string_view name) {
  const py::dtype dtype = array.dtype();
  const bool is_native = dtype.byteorder() == '=' || dtype.byteorder() == '|' || dtype.attr("isnative").cast<bool>();
  const TypeRow* row = find_type([&](const TypeRow& each) {
    return each.numpy_kind == dtype.kind() && cvl_dtype_bits(each.dtype) == 8 * dtype.itemsize();
  });
  if (row != nullptr && is_native) return row->dtype;
  const std::string text = py::str(dtype);
  if (text != "bfloat16") refuse_tensor(name, "has the type " + text + ", which convlite does not have");
  return CVL_BFLOAT16;
}

Tensor import_array(const py::array& array, std::string_view name) {
  const cvl_dtype dtype = dtype_of(array, name);
  const auto rank = int32_t(array.ndim());
  std::array<int64_t, CVL_MAX_RANK> strides{};
  bool aligned = reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() == 0;
  for (int axis = 0; axis < std::min<int>(rank, CVL_MAX_RANK); ++axis) {
    strides[axis] = array.strides()[axis] / array.itemsize();
    aligned = aligned && array.strides()[axis] % array.itemsize() == 0;
  }
  if (!aligned) return {import_array(array.attr("copy")(), name).handle, nullptr, true};
  cvl::Tensor handle = cvl::Tensor::make(cvl_tensor_wrap, dtype, rank, array.shape(), strides.data(), CVL_DEVICE_CPU,
                                         const_cast<void*>(array.data()), kTrustedSize, release_object, array.ptr());
  array.inc_ref();
  return {std::move(handle), nullptr, !array.writeable()};
}

template <class Managed>
void delete_managed(void* pointer) {
  auto* managed = static_cast<Managed*>(pointer);
  if (managed->deleter != nullptr) managed->deleter(managed);
}

bool is_gpu(dlpack::DeviceType type) { return type == dlpack::kCuda || type == dlpack::kCudaManaged; }

cvl::Tensor wrap(const dlpack::Tensor& tensor, uint64_t flags, std::string_view name, cvl_release_fn release,
                 void* owner) {
  const TypeRow* row = find_type([&](const TypeRow& each) {
    return each.code == tensor.dtype.code && cvl_dtype_bits(each.dtype) == tensor.dtype.bits;
  });
  if (row == nullptr || tensor.dtype.lanes != 1 || (flags & dlpack::kPaddedToBytes) != 0) {
    refuse_tensor(name, "has a type of " + std::to_string(tensor.dtype.bits) + " bits that convlite does not have");
  }
  const dlpack::DeviceType type = tensor.device.type;
  if (!is_gpu(type) && type != dlpack::kCpu && type != dlpack::kCudaHost) {
    refuse_tensor(name, "is neither on the CPU nor on a CUDA device");
  }
  const cvl_device device = is_gpu(type) ? CVL_DEVICE_CUDA + tensor.device.index : CVL_DEVICE_CPU;
  return cvl::Tensor::make(cvl_tensor_wrap, row->dtype, tensor.rank, tensor.shape, tensor.strides, device,
                           static_cast<char*>(tensor.data) + tensor.byte_offset, kTrustedSize, release, owner);
}

/// Takes over `managed`, also on failure.
template <class Managed>
Tensor adopt(Managed* managed, std::string_view name) {
  std::unique_ptr<void, cvl_release_fn> owner(managed, delete_managed<Managed>);
  uint64_t flags = 0;
  if constexpr (std::is_same_v<Managed, dlpack::Versioned>) {
    if (managed->version.major != 1) refuse_tensor(name, "is in a version of DLPack other than 1");
    flags = managed->flags;
  }
  cvl::Tensor handle = wrap(managed->tensor, flags, name, delete_managed<Managed>, managed);
  static_cast<void>(owner.release());  // NOLINT(bugprone-unused-return-value)
  return {std::move(handle), nullptr, (flags & dlpack::kReadOnly) != 0};
}

template <class Managed>
Tensor adopt_capsule(py::handle capsule, std::string_view name) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kCapsule));
  if (managed == nullptr || PyCapsule_SetName(capsule.ptr(), Managed::kUsedCapsule) != 0) throw py::error_already_set();
  return adopt(managed, name);
}

const dlpack::ExchangeApi* find_exchange_api(py::handle type) {
  static PyObject* const attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const py::object capsule = py::getattr(type, attribute, py::none());
  if (PyCapsule_IsValid(capsule.ptr(), dlpack::ExchangeApi::kCapsule) == 0) return nullptr;
  const auto* api =
      static_cast<const dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), dlpack::ExchangeApi::kCapsule));
  while (api != nullptr && api->version.major != 1) api = api->older;
  return api;
}

/// DLPack lets a consumer remember a type's functions. The last type is kept alive, so that no other takes its address.
py::handle last_type;
const dlpack::ExchangeApi* last_api = nullptr;

const dlpack::ExchangeApi* exchange_api(py::handle object) {
  const py::handle type = py::type::handle_of(object);
  if (type.is(last_type)) return last_api;
  const dlpack::ExchangeApi* const api = last_api = find_exchange_api(type);
  std::exchange(last_type, type.inc_ref()).dec_ref();
  return api;
}

/// A view does not say whether its tensor is read-only, but PyTorch's never are.
bool is_pytorchs(py::handle object) {
  const PyTypeObject* base = Py_TYPE(object.ptr())->tp_base;
  return base != nullptr && std::string_view(base->tp_name) == "torch._C.TensorBase";
}

Tensor export_through(const dlpack::ExchangeApi& api, py::handle object, std::string_view name, Hold hold) {
  const bool is_written = hold == Hold::BorrowedToWrite;
  if (hold != Hold::Owned && api.view_tensor != nullptr && (!is_written || is_pytorchs(object))) {
    dlpack::Tensor view{};
    if (api.view_tensor(object.ptr(), &view) != 0) throw py::error_already_set();
    return {wrap(view, 0, name, nullptr, nullptr), nullptr, !is_written};
  }
  dlpack::Versioned* managed = nullptr;
  if (api.export_tensor(object.ptr(), &managed) != 0) throw py::error_already_set();
  return adopt(managed, name);
}

Tensor import_through(const dlpack::ExchangeApi& api, py::handle object, std::string_view name, Hold hold) {
  Tensor tensor = export_through(api, object, name, hold);
  const cvl_device device = tensor.handle.device();
  if (device != CVL_DEVICE_CPU && api.current_stream(dlpack::kCuda, device - CVL_DEVICE_CUDA, &tensor.stream) != 0) {
    throw py::error_already_set();
  }
  return tensor;
}

/// The stream that a producer without the C functions works on, where it says; else the default stream.
py::object stated_stream(py::handle object) {
  py::object stream = py::none();
  if (py::hasattr(py::type::handle_of(object), "__cuda_array_interface__")) {
    stream = py::getattr(object, "__cuda_array_interface__", py::dict()).attr("get")("stream");
  }
  return stream.is_none() ? py::int_(kLegacyStream) : stream;
}

Tensor import_through_capsule(py::handle object, std::string_view name) {
  const py::tuple device = object.attr("__dlpack_device__")();
  const py::object stream = is_gpu(dlpack::DeviceType(device[0].cast<int>())) ? stated_stream(object) : py::none();
  py::object capsule;
  try {
    capsule = object.attr("__dlpack__")("stream"_a = stream, "max_version"_a = py::make_tuple(1, 1));
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    capsule = object.attr("__dlpack__")("stream"_a = stream);
  }
  Tensor tensor = PyCapsule_IsValid(capsule.ptr(), dlpack::Versioned::kCapsule) != 0
                      ? adopt_capsule<dlpack::Versioned>(capsule, name)
                      : adopt_capsule<dlpack::Unversioned>(capsule, name);
  tensor.stream = to_stream(stream);
  return tensor;
}

dlpack::Device to_dlpack_device(cvl_device device) {
  return device == CVL_DEVICE_CPU ? dlpack::Device{dlpack::kCpu, 0}
                                  : dlpack::Device{dlpack::kCuda, device - CVL_DEVICE_CUDA};
}

template <class Managed>
py::object make_capsule(Managed managed, const cvl::Tensor& tensor) {
  cvl::Tensor kept = tensor.share();
  const dlpack::DataType dtype{row_of(kept.dtype()).code, uint8_t(cvl_dtype_bits(kept.dtype())), 1};
  managed.tensor = {kept.data(),
                    to_dlpack_device(kept.device()),
                    kept.rank(),
                    dtype,
                    cvl_tensor_shape(kept.get()),
                    cvl_tensor_strides(kept.get()),
                    0};
  managed.deleter = [](Managed* self) {
    cvl_tensor_destroy(static_cast<cvl_tensor*>(self->manager));
    delete self;
  };
  auto* exported = new Managed(managed);
  exported->manager = kept.release();
  // A consumer renames the capsule as it takes the tensor.
  return py::capsule(exported, Managed::kCapsule, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Managed::kCapsule) != 0) {
      delete_managed<Managed>(PyCapsule_GetPointer(capsule, Managed::kCapsule));
    }
  });
}

bool is_array(py::handle object) { return py::isinstance<py::array>(object); }

bool is_numpy_scalar(py::handle object) {
  static PyObject* const generic = py::object(py::module_::import("numpy").attr("generic")).release().ptr();
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(generic)) != 0;
}

bool is_own_tensor(py::handle object) {
  static auto* const type = reinterpret_cast<PyTypeObject*>(py::type::of<Tensor>().release().ptr());
  return PyObject_TypeCheck(object.ptr(), type) != 0;
}

}  // namespace

Tensor import_tensor(py::handle object, std::string_view name, Hold hold) {
  if (py::type::handle_of(object).is(last_type) && last_api != nullptr)
    return import_through(*last_api, object, name, hold);
  if (is_array(object) || is_numpy_scalar(object)) {
    return import_array(py::array(py::reinterpret_borrow<py::object>(object)), name);
  }
  if (is_own_tensor(object)) {
    const auto& tensor = object.cast<const Tensor&>();
    return {tensor.handle.share(), tensor.stream, tensor.read_only};
  }
  if (const dlpack::ExchangeApi* api = exchange_api(object)) return import_through(*api, object, name, hold);
  if (py::hasattr(object, "__dlpack__")) return import_through_capsule(object, name);
  refuse_tensor(name, std::string("is a ") + Py_TYPE(object.ptr())->tp_name +
                          ", but must be a NumPy array or a tensor that has __dlpack__");
}

py::object to_numpy(Tensor tensor) {
  const cvl_dtype dtype = tensor.handle.dtype();
  if (cvl_dtype_bits(dtype) < 8) {
    throw cvl::Error(CVL_UNSUPPORTED, std::string("NumPy cannot hold packed ") + cvl_dtype_name(dtype) + " elements");
  }
  if (dtype == CVL_BFLOAT16) py::module_::import("ml_dtypes");  // It teaches NumPy this type.
  if (tensor.handle.device() != CVL_DEVICE_CPU) {
    tensor = {unlocked([&] { return tensor.handle.to(CVL_DEVICE_CPU, tensor.stream); })};
  }
  cvl::Shape strides = tensor.handle.strides();
  for (int64_t& stride : strides) stride *= cvl_dtype_bits(dtype) / 8;
  const py::capsule owner(tensor.handle.get(), nullptr, [](PyObject* capsule) {
    cvl_tensor_destroy(static_cast<cvl_tensor*>(PyCapsule_GetPointer(capsule, nullptr)));
  });
  cvl::Shape shape = tensor.handle.shape();
  const void* data = cvl_tensor_data(tensor.handle.release());
  py::array array(numpy_dtype(dtype), std::move(shape), std::move(strides), data, owner);
  if (tensor.read_only) array.attr("setflags")("write"_a = false);
  return array;
}

py::object to_capsule(const Tensor& tensor, py::handle stream, bool versioned, bool copied) {
  const cvl_device device = tensor.handle.device();
  const bool consumer_orders = stream.equal(py::int_(-1));
  if (device != CVL_DEVICE_CPU && !consumer_orders) {
    cvl::check(cvl_stream_order(device, tensor.stream, to_stream(stream)));
  }
  if (versioned) {
    const uint64_t flags = (tensor.read_only ? dlpack::kReadOnly : 0) | (copied ? dlpack::kCopied : 0);
    return make_capsule(dlpack::Versioned{{1, 0}, nullptr, nullptr, flags, {}}, tensor.handle);
  }
  if (tensor.read_only) throw py::buffer_error("a read-only tensor needs version 1 of DLPack");
  return make_capsule(dlpack::Unversioned{}, tensor.handle);
}

py::tuple dlpack_device(cvl_device device) {
  const dlpack::Device named = to_dlpack_device(device);
  return py::make_tuple(int(named.type), named.index);
}

cvl_dtype to_dtype(py::handle dtype) {
  const auto named = [](const std::string& name) {
    return find_type([&](const TypeRow& row) { return name == cvl_dtype_name(row.dtype); });
  };
  const bool is_name = py::isinstance<py::str>(dtype);
  const std::string name = py::str(is_name ? dtype : py::dtype::from_args(py::reinterpret_borrow<py::object>(dtype)));
  const TypeRow* row = named(name);
  if (row == nullptr) refuse("\"" + name + R"(" is not an element type, such as "float32")");
  return row->dtype;
}

py::object from_dtype(cvl_dtype dtype) {
  return row_of(dtype).numpy_kind != 0 ? py::object(numpy_dtype(dtype)) : py::str(cvl_dtype_name(dtype));
}

cvl_stream to_stream(py::handle stream) {
  void* const native = stream.is_none() ? nullptr : PyLong_AsVoidPtr(stream.ptr());
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return reinterpret_cast<uintptr_t>(native) == kLegacyStream ? nullptr : native;
}

Exchange::Exchange(py::handle stream) : stream_given_(!stream.is_none()) {
  if (stream_given_) stream_ = to_stream(stream);
}

Exchange::~Exchange() {
  // If the device has failed, the next call on it says so.
  for (const auto& [device, follower] : followers_) cvl_stream_order(device, stream(), follower);
}

cvl::Tensor Exchange::take(py::handle object, std::string_view name, bool written, Hold hold) {
  Tensor tensor = import_tensor(object, name, hold);
  if (written && tensor.read_only) refuse_tensor(name, "is read-only");
  only_numpy_ =
      only_numpy_ && !py::type::handle_of(object).is(last_type) && (is_array(object) || is_numpy_scalar(object));
  const cvl_device device = tensor.handle.device();
  if (device != CVL_DEVICE_CPU && !stream_) stream_ = tensor.stream;
  if (device != CVL_DEVICE_CPU && tensor.stream != stream()) {
    cvl::check(cvl_stream_order(device, tensor.stream, stream()));
    if (written || !stream_given_) followers_.emplace_back(device, tensor.stream);
  }
  return std::move(tensor.handle);
}

py::object Exchange::give(cvl::Tensor result) const {
  const bool fits_numpy = only_numpy_ && result.device() == CVL_DEVICE_CPU && cvl_dtype_bits(result.dtype()) >= 8;
  Tensor tensor{std::move(result), stream()};
  return fits_numpy ? to_numpy(std::move(tensor)) : py::cast(std::move(tensor));
}

}  // namespace convlite::python
