#include "module.hpp"

namespace convlite::python {
namespace {

py::object checked(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

void raise_error(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param): pybind11's signature
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const cvl::Error& error) {
    const py::object exception = to_exception(error);
    py::set_error(py::type::handle_of(exception), exception);
  }
}

py::list list_devices() {
  py::list devices;
  for (const cvl_device device : unlocked(cvl::devices)) {
    const char* product = unlocked([&] { return cvl::result_of<const char*>(cvl_device_product, device); });
    devices.append(py::make_tuple(cvl::device_name(device), to_str(product)));
  }
  return devices;
}

}  // namespace

py::object to_exception(const cvl::Error& error) {
  const py::object type = py::module_::import("convlite.errors").attr("BY_STATUS")[py::int_(error.status())];
  const std::string_view message = error.what();
  return type(checked(PyUnicode_DecodeUTF8(message.data(), Py_ssize_t(message.size()), "backslashreplace")));
}

std::string port_label(const char* role, const cvl_port* port) {
  return port != nullptr ? std::string(role) + " \"" + cvl_port_name(port) + "\"" : std::string("an extra ") + role;
}

py::str to_str(const char* text) { return checked(PyUnicode_DecodeFSDefault(text)); }

std::string from_str(py::handle text) {
  const py::object name = checked(PyOS_FSPath(text.ptr()));
  std::string bytes =
      py::bytes(py::isinstance<py::bytes>(name) ? name : checked(PyUnicode_EncodeFSDefault(name.ptr())));
  if (bytes.find('\0') != std::string::npos) refuse(std::string(py::repr(text)) + " holds a null character");
  return bytes;
}

py::tuple to_tuple(const cvl::Shape& shape) {
  py::tuple sizes(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) sizes[axis] = shape[axis];
  return sizes;
}

}  // namespace convlite::python

PYBIND11_MODULE(_native, module) {
  using namespace convlite::python;
  py::register_local_exception_translator(raise_error);
  module.attr("version") = cvl_version();
  module.def("devices", list_devices);
  bind_inspection(module);
  bind_tensor(module);
  bind_kernels(module);
  bind_model(module);
  bind_graph(module);
  bind_context(module);
  bind_custom(module);
  bind_vision(module);
}
