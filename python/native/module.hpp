// What the module's files share. Each binds one area of the C ABI, and only converts and forwards.
#pragma once

#include <pybind11/pybind11.h>

#include <convlite.hpp>

namespace convlite::python {

namespace py = pybind11;
using namespace py::literals;

void bind_inspection(py::module_& module);
void bind_tensor(py::module_& module);
void bind_model(py::module_& module);
void bind_vision(py::module_& module);

[[noreturn]] inline void refuse(const std::string& message) { throw cvl::Error(CVL_INVALID_ARGUMENT, message); }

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

/// What `call` returns, computed without the GIL.
template <class Call>
auto unlocked(Call call) {
  const py::gil_scoped_release released;
  return call();
}

/// A `cvl_release_fn` for a `PyObject*` whose reference the library holds.
void release_object(void* object);

}  // namespace convlite::python
