// Custom operators, whose functions are Python's.
#include "exchange.hpp"

namespace convlite::python {
namespace {

py::dict to_keywords(const cvl_attributes* attributes) {
  py::dict keywords;
  for (size_t i = 0; const char* name = cvl_attributes_name(attributes, i); ++i) {
    const char* text = nullptr;
    if (cvl_attributes_get_string(attributes, name, &text) == CVL_OK) {
      keywords[to_str(name)] = to_str(text);
    } else {
      cvl::Tensor numbers = cvl::Tensor::make(cvl_attributes_get_tensor, attributes, name);
      const bool is_scalar = numbers.rank() == 0;
      const py::object array = to_numpy({std::move(numbers)});
      keywords[to_str(name)] = is_scalar ? array.attr("item")() : array;
    }
  }
  return keywords;
}

cvl::Operator::ShapeRule to_shape_rule(py::handle function) {
  return [function = Held(function)](const cvl_attributes* attributes, const std::vector<cvl::TensorType>& inputs) {
    const Locked locked;
    py::list given;
    for (const cvl::TensorType& input : inputs) {
      given.append(input.dtype != 0 ? py::object(py::make_tuple(from_dtype(input.dtype), to_tuple(input.shape)))
                                    : py::none());
    }
    std::vector<cvl::TensorType> outputs;
    for (const py::handle output : function.call(py::make_tuple(given, to_keywords(attributes)))) {
      outputs.push_back({to_dtype(output[py::int_(0)]), to_vector<int64_t>(output[py::int_(1)])});
    }
    return outputs;
  };
}

cvl::Operator::Compute to_compute(py::handle function) {
  if (function.is_none()) return {};
  return [function = Held(function)](const cvl_attributes* attributes, const std::vector<cvl::Tensor>& inputs,
                                     const std::vector<cvl::Tensor>& outputs, cvl_stream stream) {
    const Locked locked;
    const auto to_list = [&](const std::vector<cvl::Tensor>& tensors) {
      py::list list;
      for (const cvl::Tensor& tensor : tensors)
        list.append(tensor ? py::cast(Tensor{tensor.share(), stream}) : py::none());
      return list;
    };
    function.call(py::make_tuple(to_list(inputs), to_list(outputs), to_keywords(attributes)));
  };
}

}  // namespace

void bind_custom(py::module_& module) {
  module.def("register_operator", [](py::handle name, py::handle shape_rule, py::handle cpu, py::handle cuda) {
    cvl::register_operator(from_str(name), {to_shape_rule(shape_rule), to_compute(cpu), to_compute(cuda)});
  });
  module.def("unregister_operator", [](py::handle name) { cvl::unregister_operator(from_str(name)); });
}

}  // namespace convlite::python
