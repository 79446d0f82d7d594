#include "c_api/model.hpp"

#include "c_api/lists.hpp"
#include "formats/onnx/writer.hpp"
#include "lite/load.hpp"

using namespace convlite;
using namespace convlite::c_api;

namespace {

size_t find_port(const std::vector<cvl_port>& ports, std::string_view role, const std::string& name) {
  std::string names;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].port.name == name) return i;
    names += text(i > 0 ? ", \"" : "\"", ports[i].port.name, "\"");
  }
  fail(ErrorCode::InvalidArgument, "the model has no ", role, " \"", name, "\": its ", role, "s are ", names);
}

Bytes copy_of(const void* data, size_t bytes, const char* name) {
  return copy_bytes({&need(static_cast<const char*>(data), name), bytes});
}

/// Gives each tensor a handle, or none of them.
void hand_out(std::vector<Tensor> tensors, std::span<cvl_tensor*> handles) {
  try {
    for (size_t i = 0; i < handles.size(); ++i) handles[i] = new cvl_tensor{std::move(tensors[i])};
  } catch (...) {
    for (cvl_tensor*& handle : handles) delete std::exchange(handle, nullptr);
    throw;
  }
}

}  // namespace

cvl_model::cvl_model(std::shared_ptr<const Model> made) : model(std::move(made)), contexts(model) {
  for (const Port& port : model->inputs()) inputs.push_back({port});
  for (const Port& port : model->outputs()) outputs.push_back({port});
}

cvl_status cvl_model_load(const char* path, const char* weights_path, const cvl_options* options, cvl_model** model) {
  return create(model, "model", [&] {
    const auto weights = weights_path != nullptr ? std::optional<Source>(std::string(weights_path)) : std::nullopt;
    return std::make_shared<const Model>(load_network(need_text(path, "path"), weights), options_or_defaults(options),
                                         Model::Weights::Own);
  });
}

cvl_status cvl_model_load_memory(const void* data, size_t bytes, const void* weights, size_t weights_bytes,
                                 const cvl_options* options, cvl_model** model) {
  return create(model, "model", [&] {
    std::optional<Source> weights_copy;
    if (weights != nullptr || weights_bytes > 0) weights_copy = copy_of(weights, weights_bytes, "weights");
    return std::make_shared<const Model>(load_network(copy_of(data, bytes, "data"), weights_copy),
                                         options_or_defaults(options), Model::Weights::Own);
  });
}

void cvl_model_destroy(cvl_model* model) { delete model; }

cvl_device cvl_model_device(const cvl_model* model) {
  return model != nullptr ? to_device(model->model->device().place()) : 0;
}

size_t cvl_model_input_count(const cvl_model* model) { return model != nullptr ? model->inputs.size() : 0; }

size_t cvl_model_output_count(const cvl_model* model) { return model != nullptr ? model->outputs.size() : 0; }

const cvl_port* cvl_model_input(const cvl_model* model, size_t index) {
  return model != nullptr ? item_at(model->inputs, index) : nullptr;
}

const cvl_port* cvl_model_output(const cvl_model* model, size_t index) {
  return model != nullptr ? item_at(model->outputs, index) : nullptr;
}

cvl_status cvl_model_find_input(const cvl_model* model, const char* name, size_t* index) {
  return guard(
      [&] { need(index, "index") = find_port(need(model, "model").inputs, "input", need_text(name, "name")); });
}

cvl_status cvl_model_find_output(const cvl_model* model, const char* name, size_t* index) {
  return guard(
      [&] { need(index, "index") = find_port(need(model, "model").outputs, "output", need_text(name, "name")); });
}

const char* cvl_port_name(const cvl_port* port) { return port != nullptr ? port->port.name.c_str() : nullptr; }

cvl_dtype cvl_port_dtype(const cvl_port* port) { return port != nullptr ? cvl_dtype(port->port.dtype) : 0; }

int32_t cvl_port_rank(const cvl_port* port) {
  if (port == nullptr) return 0;
  return port->port.shape ? port->port.shape->rank() : CVL_OPEN;
}

const int64_t* cvl_port_shape(const cvl_port* port) {
  return port != nullptr && port->port.shape ? port->port.shape->begin() : nullptr;
}

const char* cvl_model_metadata_key(const cvl_model* model, size_t index) {
  return model != nullptr ? key_at(model->metadata, index) : nullptr;
}

const char* cvl_model_metadata_value(const cvl_model* model, size_t index) {
  return model != nullptr ? value_at(model->metadata, index) : nullptr;
}

cvl_status cvl_model_to_onnx(const cvl_model* model, cvl_tensor** file) {
  return create(file, "file", [&] {
    const auto bytes = std::make_shared<std::string>(onnx::write(need(model, "model").model->network()));
    return Tensor{Layout::row_major({DType::U8, {std::ssize(*bytes)}}), bytes->data(), bytes};
  });
}

cvl_status cvl_model_run(const cvl_model* model, const cvl_tensor* const* inputs, size_t input_count,
                         cvl_tensor** outputs, size_t output_count, cvl_stream stream) {
  return guard([&] {
    const size_t expected = need(model, "model").outputs.size();
    require(output_count == expected, "the model has ", expected, " outputs, but there is room for ", output_count);
    const std::span handles = need_array(outputs, output_count, "outputs");
    const bool given = std::ranges::any_of(handles, [](const cvl_tensor* handle) { return handle != nullptr; });
    std::vector<Tensor> results = need_tensors(outputs, given ? output_count : 0, "outputs");
    model->contexts.run(need_tensors(inputs, input_count, "inputs"), results, stream);
    if (!given) hand_out(std::move(results), handles);
  });
}
