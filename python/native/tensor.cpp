// convlite.Tensor.
#include "exchange.hpp"

namespace convlite::python {
namespace {

Tensor view(const Tensor& of, cvl::Tensor handle) { return {std::move(handle), of.stream, of.read_only}; }

/// Sizes given one by one, or as one sequence.
cvl::Shape to_shape(const py::args& sizes) {
  const bool is_sequence = sizes.size() == 1 && py::isinstance<py::iterable>(sizes[0]);
  return is_sequence ? to_vector<int64_t>(sizes[0]) : to_vector<int64_t>(sizes);
}

Tensor make_empty(py::handle shape, py::handle dtype, const std::string& device, bool pinned) {
  const auto create = pinned ? cvl::Tensor::pinned : cvl::Tensor::empty;
  return {create(to_dtype(dtype), to_vector<int64_t>(shape), cvl::parse_device(device))};
}

Tensor copy_to(const Tensor& self, cvl_device device) {
  return {unlocked([&] { return self.handle.to(device, self.stream); }), self.stream};
}

Tensor subscript(const Tensor& self, const py::object& index) {
  cvl::Tensor result = self.handle.share();
  int axis = 0;
  for (const py::handle part : py::isinstance<py::tuple>(index) ? py::tuple(index) : py::tuple(py::make_tuple(index))) {
    cvl::Shape shape = result.shape();
    if (axis == result.rank()) throw py::index_error("there are more indices than axes");
    if (py::isinstance<py::slice>(part)) {
      py::ssize_t start = 0, stop = 0, step = 0, count = 0;
      if (!part.cast<py::slice>().compute(shape[axis], &start, &stop, &step, &count)) throw py::error_already_set();
      result = result.slice(axis++, start, count, step);
      continue;
    }
    const py::ssize_t position = PyNumber_AsSsize_t(part.ptr(), PyExc_IndexError);
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (position < -shape[axis] || position >= shape[axis]) throw py::index_error("the index is out of range");
    result = result.slice(axis, position < 0 ? position + shape[axis] : position, 1);
    shape.erase(shape.begin() + axis);
    result = result.reshape(shape);
  }
  return view(self, std::move(result));
}

void copy_from(py::handle self, py::handle source) {
  Exchange exchange;
  const cvl::Tensor from = exchange.read(source, "the source");
  const cvl::Tensor to = exchange.write(self, "the tensor");
  unlocked([&] { to.copy_from(from, exchange.stream()); });
}

void fill(py::handle self, double value) {
  Exchange exchange;
  const cvl::Tensor tensor = exchange.write(self, "the tensor");
  unlocked([&] { tensor.fill(value, exchange.stream()); });
}

py::object as_numpy(const Tensor& self) { return to_numpy(view(self, self.handle.share())); }

py::object as_array(const Tensor& self, py::handle dtype, py::handle copy) {
  if (self.handle.device() != CVL_DEVICE_CPU && copy.is(py::bool_(false))) {
    refuse("a tensor on a GPU cannot become an array without a copy");
  }
  return py::module_::import("numpy").attr(copy.is(py::bool_(true)) ? "array" : "asarray")(as_numpy(self), dtype);
}

py::object export_dlpack(const Tensor& self, py::handle stream, py::handle max_version, py::handle dl_device,
                         py::handle copy) {
  const bool versioned = !max_version.is_none() && max_version[py::int_(0)].cast<int>() >= 1;
  const bool stays = dl_device.is_none() || dl_device.equal(dlpack_device(self.handle.device()));
  if (stays && !copy.is(py::bool_(true))) return to_capsule(self, stream, versioned, false);
  if (!stays && (copy.is(py::bool_(false)) || !dl_device.equal(dlpack_device(CVL_DEVICE_CPU)))) {
    throw py::buffer_error("the tensor is on " + cvl::device_name(self.handle.device()));
  }
  return to_capsule(copy_to(self, stays ? self.handle.device() : CVL_DEVICE_CPU), stream, versioned, true);
}

py::str describe(const Tensor& self) {
  return py::str("convlite.Tensor(shape={}, dtype={!r}, device={!r})")
      .format(to_tuple(self.handle.shape()), cvl_dtype_name(self.handle.dtype()),
              cvl::device_name(self.handle.device()));
}

}  // namespace

void bind_tensor(py::module_& module) {
  py::class_<Tensor> type(module, "Tensor", "A strided view of host or GPU memory, which any DLPack library can use.");
  type.attr("__module__") = "convlite";
  type.def(py::init([](py::handle source) { return import_tensor(source, "the source"); }), "source"_a,
           "A view of a NumPy array or a DLPack tensor.")
      .def_static("empty", make_empty, "shape"_a, "dtype"_a = "float32", py::kw_only(), "device"_a = "cpu",
                  "pinned"_a = false,
                  "A new, uninitialised tensor. If pinned, it is in host memory that `device` reaches at full speed.")
      .def_property_readonly("shape", [](const Tensor& self) { return to_tuple(self.handle.shape()); })
      .def_property_readonly(
          "strides", [](const Tensor& self) { return to_tuple(self.handle.strides()); }, "In elements.")
      .def_property_readonly(
          "dtype", [](const Tensor& self) { return from_dtype(self.handle.dtype()); },
          "NumPy's type, or the name of one that NumPy lacks.")
      .def_property_readonly("device", [](const Tensor& self) { return cvl::device_name(self.handle.device()); })
      .def_property_readonly(
          "address", [](const Tensor& self) { return reinterpret_cast<uintptr_t>(self.handle.data()); },
          "Of the first element, on the tensor's device.")
      .def_property_readonly(
          "stream", [](const Tensor& self) { return reinterpret_cast<uintptr_t>(self.stream); },
          "The CUDA stream in whose order the elements are valid.")
      .def("numpy", as_numpy, "A view of a host tensor, or a copy of one on a GPU.")
      .def(
          "to", [](const Tensor& self, const std::string& device) { return copy_to(self, cvl::parse_device(device)); },
          "device"_a, "A row-major copy on that device.")
      .def(
          "reshape",
          [](const Tensor& self, const py::args& sizes) { return view(self, self.handle.reshape(to_shape(sizes))); },
          "A view with other sizes, of which one may be -1.")
      .def(
          "transpose",
          [](const Tensor& self, const py::args& axes) { return view(self, self.handle.transpose(to_shape(axes))); },
          "A view with its axes in this order.")
      .def("copy_from", copy_from, "source"_a, "Copies an array or tensor of the same type and shape into this one.")
      .def("fill", fill, "value"_a, "Sets every element.")
      .def("__getitem__", subscript, "A view, by integers and slices.")
      .def("__array__", as_array, "dtype"_a = py::none(), "copy"_a = py::none())
      .def("__dlpack__", export_dlpack, py::kw_only(), "stream"_a = py::none(), "max_version"_a = py::none(),
           "dl_device"_a = py::none(), "copy"_a = py::none())
      .def("__dlpack_device__", [](const Tensor& self) { return dlpack_device(self.handle.device()); })
      .def("__repr__", describe);
}

}  // namespace convlite::python
