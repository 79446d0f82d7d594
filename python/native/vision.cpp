// The vision tasks, which the package's classes wrap.
#include "exchange.hpp"

namespace convlite::python {
namespace {

py::object to_object(cvl::Tensor& tensor) { return to_numpy({std::move(tensor)}); }

py::object to_object(cvl::Predictions& predictions) {
  py::list rows;
  for (const auto& [label, score] : predictions) rows.append(py::make_tuple(score, label));
  return rows;
}

py::object to_object(cvl::Detections& detections) {
  py::list rows;
  for (const auto& [x1, y1, x2, y2, score, label] : detections) {
    rows.append(py::make_tuple(py::make_tuple(x1, y1, x2, y2), score, label));
  }
  return rows;
}

template <class Task>
py::list class_names(const Task& task) {
  py::list names;
  for (const std::string& each : task.class_names()) names.append(py::bytes(each));
  return names;
}

py::dict settings_in_force(const cvl::Preprocessor& task) {
  py::dict settings;
  for (size_t i = 0; const char* key = cvl_preprocessor_setting_key(task.get(), i); ++i) {
    settings[to_str(key)] = py::bytes(cvl_preprocessor_setting_value(task.get(), i));
  }
  return settings;
}

template <class Task>
WaitingClass<Task> bind_task(py::module_& module, const char* name) {
  const auto create = [](const cvl::Model& model, const py::dict& given) {
    cvl::Settings settings;
    for (const auto& [key, value] : given) settings.set(from_str(key), from_str(value));
    return unlocked([&] { return Task(model, settings); });
  };
  const auto run = [](Task& task, const py::sequence& pictures) {
    Exchange exchange;
    std::vector<cvl::Tensor> read;
    for (const py::object picture : pictures) {
      read.push_back(exchange.read(picture, "picture " + std::to_string(read.size())));
    }
    py::list results;
    for (auto& result : unlocked([&] { return task.run(read, exchange.stream()); })) results.append(to_object(result));
    return results;
  };
  return WaitingClass<Task>(module, name).def(py::init(create)).def("run", run);
}

}  // namespace

void bind_vision(py::module_& module) {
  module.def("presets", [] {
    py::list names;
    while (const char* name = cvl_preset_name(names.size())) names.append(name);
    return names;
  });
  bind_task<cvl::Classifier>(module, "Classifier").def("class_names", class_names<cvl::Classifier>);
  bind_task<cvl::Detector>(module, "Detector").def("class_names", class_names<cvl::Detector>);
  bind_task<cvl::Segmenter>(module, "Segmenter").def("class_names", class_names<cvl::Segmenter>);
  bind_task<cvl::Preprocessor>(module, "Preprocessor").def("settings", settings_in_force);
  module.def("to_onnx", [](const cvl::Model& model) {
    return to_numpy({unlocked([&] { return cvl::Tensor::make(cvl_model_to_onnx, model.get()); })});
  });
}

}  // namespace convlite::python
