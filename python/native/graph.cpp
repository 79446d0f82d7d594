// Graphs, which the package's class wraps.
#include "exchange.hpp"

namespace convlite::python {
namespace {

cvl::Attributes to_attributes(const py::dict& given) {
  const auto is_int = [](py::handle value) { return py::isinstance<py::int_>(value); };
  cvl::Attributes attributes;
  for (const auto& [key, value] : given) {
    const std::string name = from_str(key);
    if (is_int(value)) {
      attributes.set_int(name.c_str(), value.cast<int64_t>());
    } else if (py::isinstance<py::float_>(value)) {
      attributes.set_float(name.c_str(), value.cast<double>());
    } else if (py::isinstance<py::str>(value)) {
      attributes.set_string(name.c_str(), from_str(value));
    } else if (!py::isinstance<py::list>(value)) {
      attributes.set_tensor(name.c_str(), Exchange(py::int_(0)).read(value, "attribute \"" + name + "\""));
    } else if (std::all_of(value.begin(), value.end(), is_int)) {
      attributes.set_ints(name.c_str(), to_vector<int64_t>(value));
    } else {
      attributes.set_floats(name.c_str(), to_vector<double>(value));
    }
  }
  return attributes;
}

py::tuple add_layer(cvl::Graph& graph, py::handle op, py::handle name, py::handle inputs, size_t output_count,
                    const py::dict& attributes) {
  const std::vector<cvl_value> outputs = graph.add_many(from_str(op), to_vector<cvl_value>(inputs), output_count,
                                                        to_attributes(attributes), from_str(name));
  return to_tuple({outputs.begin(), outputs.end()});
}

}  // namespace

void bind_graph(py::module_& module) {
  py::class_<cvl::Graph>(module, "Graph")
      .def(py::init())
      .def("add_input",
           [](cvl::Graph& graph, py::handle name, py::handle dtype, py::handle shape) {
             return graph.input(from_str(name), to_dtype(dtype), to_vector<int64_t>(shape));
           })
      .def("add_constant", [](cvl::Graph& graph,
                              py::handle array) { return graph.constant(import_tensor(array, "a constant").handle); })
      .def("add_layer", add_layer)
      .def("add_output",
           [](cvl::Graph& graph, py::handle name, cvl_value value) { graph.output(from_str(name), value); })
      .def("build", [](const cvl::Graph& graph, const cvl::Options& options) {
        return unlocked([&] { return graph.build(options); });
      });
}

}  // namespace convlite::python
