// Describing a model's file, and comparing a model with the reference.
#include "exchange.hpp"

namespace convlite::python {
namespace {

py::list operator_names() {
  py::list names;
  while (const char* name = cvl::result_of<const char*>(cvl_operator_name, names.size())) names.append(name);
  return names;
}

py::tuple describe(py::handle path, py::handle weights) {
  const std::string file = from_str(path);
  const auto weights_file = weights.is_none() ? std::nullopt : std::optional(from_str(weights));
  const cvl::Handle<cvl_description, cvl_description_destroy> owner(unlocked([&] {
    return cvl::result_of<cvl_description*>(cvl_description_load, file.c_str(),
                                            weights_file ? weights_file->c_str() : nullptr);
  }));
  const cvl_description* found = owner.get();
  const auto ports = [&](auto port_at) {
    std::vector<cvl::Port> all;
    while (const cvl_port* port = port_at(found, all.size())) all.emplace_back(port);
    return describe_ports(all);
  };
  py::dict operators;
  py::list unsupported;
  py::dict notes;
  for (size_t i = 0; const char* name = cvl_description_operator(found, i); ++i) {
    operators[to_str(name)] = cvl_description_operator_uses(found, i);
  }
  while (const char* item = cvl_description_unsupported(found, unsupported.size())) unsupported.append(to_str(item));
  for (size_t i = 0; const char* key = cvl_description_metadata_key(found, i); ++i) {
    notes[to_str(key)] = to_str(cvl_description_metadata_value(found, i));
  }
  return py::make_tuple(cvl_description_format(found), ports(cvl_description_input), ports(cvl_description_output),
                        operators, cvl_description_parameters(found), cvl_description_parameter_bytes(found),
                        unsupported, notes);
}

py::tuple compare(const cvl::Model& model, const py::sequence& inputs, double tolerance) {
  std::vector<cvl::Tensor> tensors;
  for (const py::object input : inputs) tensors.push_back(import_tensor(input, "an input").handle);
  const cvl::TensorList list(tensors);
  const cvl::Handle<cvl_comparison, cvl_comparison_destroy> owner(unlocked([&] {
    return cvl::result_of<cvl_comparison*>(cvl_model_compare, model.get(), list.data(), list.size(), tolerance);
  }));
  py::list errors;
  while (errors.size() < cvl_model_output_count(model.get()))
    errors.append(cvl_comparison_output_error(owner.get(), errors.size()));
  const char* layer = cvl_comparison_layer_name(owner.get());
  if (layer == nullptr) return py::make_tuple(errors, py::none());
  return py::make_tuple(errors, py::make_tuple(to_str(cvl_comparison_layer_operator(owner.get())), to_str(layer),
                                               cvl_comparison_layer_error(owner.get())));
}

}  // namespace

void bind_inspection(py::module_& module) {
  module.def("operator_names", operator_names).def("describe", describe).def("compare", compare);
}

}  // namespace convlite::python
