// Models and their options, which the package's classes wrap.
#include "exchange.hpp"

namespace convlite::python {
namespace {

cvl::Options::Allocator to_allocator(py::handle allocator) {
  const auto allocate = [function = Held(allocator.attr("allocate"))](size_t bytes, size_t alignment) {
    const Locked locked;
    return reinterpret_cast<void*>(function.call(py::make_tuple(bytes, alignment)).cast<uintptr_t>());
  };
  const auto deallocate = [function = Held(allocator.attr("deallocate"))](void* memory, size_t bytes) {
    function.notify([&] { return py::make_tuple(reinterpret_cast<uintptr_t>(memory), bytes); });
  };
  return {allocate, deallocate};
}

cvl::Options make_options(const std::string& device, py::handle precision, int32_t threads, py::handle affinity,
                          py::handle allocator, py::handle log) {
  cvl::Options options;
  options.device(device).threads(threads).affinity(to_vector<int32_t>(affinity));
  if (!precision.is_none()) options.precision(to_dtype(precision));
  if (!allocator.is_none()) options.allocator(to_allocator(allocator));
  if (!log.is_none()) {
    options.log([function = Held(log)](cvl_log_level level, const char* message) {
      function.notify([&] { return py::make_tuple(level, to_str(message)); });
    });
  }
  return options;
}

cvl::Model load(py::handle path, py::handle weights, const cvl::Options& options) {
  const std::string file = from_str(path);
  const auto weights_file = weights.is_none() ? std::nullopt : std::optional(from_str(weights));
  return unlocked([&] { return cvl::Model::load(file, options, weights_file ? weights_file->c_str() : nullptr); });
}

cvl::Model load_memory(const py::bytes& data, py::handle weights, const cvl::Options& options) {
  const std::string_view data_view = data;
  const auto weights_view = weights.is_none() ? std::string_view() : weights.cast<std::string_view>();
  return unlocked([&] { return cvl::Model::load_memory(data_view, options, weights_view); });
}

py::dict metadata(const cvl::Model& model) {
  py::dict notes;
  for (size_t i = 0; const char* key = cvl_model_metadata_key(model.get(), i); ++i) {
    notes[to_str(key)] = to_str(cvl_model_metadata_value(model.get(), i));
  }
  return notes;
}

py::object run(const cvl::Model& model, const py::sequence& inputs, py::handle out, py::handle stream) {
  Exchange exchange(stream);
  std::vector<cvl::Tensor> read;
  std::vector<cvl::Tensor> written;
  for (const py::object input : inputs) {
    read.push_back(exchange.read(input, port_label("input", cvl_model_input(model.get(), read.size()))));
  }
  py::list results;
  if (out.is_none()) {
    written = unlocked([&] { return model.run(read, exchange.stream()); });
    for (cvl::Tensor& output : written) results.append(exchange.give(std::move(output)));
  } else {
    for (const py::handle output : out) {
      written.push_back(exchange.write(output, port_label("output", cvl_model_output(model.get(), written.size()))));
      results.append(output);
    }
    unlocked([&] { model.run_into(read, written, exchange.stream()); });
  }
  return results;
}

}  // namespace

py::list describe_ports(const std::vector<cvl::Port>& ports) {
  py::list described;
  for (const cvl::Port& port : ports) {
    described.append(py::make_tuple(to_str(port.name.c_str()), from_dtype(port.dtype),
                                    port.shape ? py::object(to_tuple(*port.shape)) : py::none()));
  }
  return described;
}

void bind_model(py::module_& module) {
  py::class_<cvl::Options>(module, "Options").def(py::init(&make_options));

  WaitingClass<cvl::Model>(module, "Model")
      .def_static("load", load)
      .def_static("load_memory", load_memory)
      .def("device", [](const cvl::Model& model) { return cvl::device_name(model.device()); })
      .def("inputs", [](const cvl::Model& model) { return describe_ports(model.inputs()); })
      .def("outputs", [](const cvl::Model& model) { return describe_ports(model.outputs()); })
      .def("find_input", [](const cvl::Model& model, py::handle name) { return model.find_input(from_str(name)); })
      .def("find_output", [](const cvl::Model& model, py::handle name) { return model.find_output(from_str(name)); })
      .def("metadata", metadata)
      .def("run", run);
}

}  // namespace convlite::python
