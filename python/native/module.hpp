// What the module's files share. Each binds one area of the C ABI, and only converts and forwards.
#pragma once

#include "gil.hpp"

namespace convlite::python {

using namespace py::literals;

void bind_inspection(py::module_& module);
void bind_tensor(py::module_& module);
void bind_kernels(py::module_& module);
void bind_model(py::module_& module);
void bind_graph(py::module_& module);
void bind_context(py::module_& module);
void bind_custom(py::module_& module);
void bind_vision(py::module_& module);

[[noreturn]] inline void refuse(const std::string& message) { throw cvl::Error(CVL_INVALID_ARGUMENT, message); }

/// The `convlite.Error` for a failure.
py::object to_exception(const cvl::Error& error);

/// As `input "x"`. The port is null for a tensor too many.
std::string port_label(const char* role, const cvl_port* port);

/// Text from the library, which may quote any bytes of a file.
py::str to_str(const char* text);
/// As `os.fsencode`, which undoes `to_str`.
std::string from_str(py::handle text);

template <class T>
std::vector<T> to_vector(py::handle items) {
  std::vector<T> values;
  for (const py::handle item : items) values.push_back(item.cast<T>());
  return values;
}

py::tuple to_tuple(const cvl::Shape& shape);
/// The name, type and shape of each.
py::list describe_ports(const std::vector<cvl::Port>& ports);

}  // namespace convlite::python
