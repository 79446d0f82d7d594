#include "c_api/lists.hpp"
#include "c_api/model.hpp"
#include "formats/onnx/operators.hpp"
#include "lite/check.hpp"
#include "lite/load.hpp"

using namespace convlite;
using namespace convlite::c_api;

struct cvl_description {
  explicit cvl_description(Description made) : facts(std::move(made)) {
    for (const Port& port : facts.inputs) inputs.push_back({port});
    for (const Port& port : facts.outputs) outputs.push_back({port});
  }

  Description facts;
  Listed<int64_t> operators{facts.operators};
  Listed<std::string> metadata{facts.metadata};
  std::vector<cvl_port> inputs;
  std::vector<cvl_port> outputs;
};

struct cvl_comparison {
  Comparison facts;
};

namespace {

const Comparison::Departure* departure_of(const cvl_comparison* comparison) {
  return comparison != nullptr && comparison->facts.departure ? &*comparison->facts.departure : nullptr;
}

}  // namespace

cvl_status cvl_operator_name(size_t index, const char** name) {
  return guard([&] {
    static const auto* const names = new std::vector(onnx::operator_names());
    need(name, "name") = text_at(*names, index);
  });
}

cvl_status cvl_description_load(const char* path, const char* weights_path, cvl_description** description) {
  return create(description, "description", [&] {
    const auto weights = weights_path != nullptr ? std::optional<Source>(std::string(weights_path)) : std::nullopt;
    return describe_model(need_text(path, "path"), weights);
  });
}

void cvl_description_destroy(cvl_description* description) { delete description; }

const char* cvl_description_format(const cvl_description* description) {
  return description != nullptr ? description->facts.format.c_str() : nullptr;
}

int64_t cvl_description_parameters(const cvl_description* description) {
  return description != nullptr ? description->facts.parameters : 0;
}

int64_t cvl_description_parameter_bytes(const cvl_description* description) {
  return description != nullptr ? description->facts.parameter_bytes : 0;
}

const cvl_port* cvl_description_input(const cvl_description* description, size_t index) {
  return description != nullptr ? item_at(description->inputs, index) : nullptr;
}

const cvl_port* cvl_description_output(const cvl_description* description, size_t index) {
  return description != nullptr ? item_at(description->outputs, index) : nullptr;
}

const char* cvl_description_operator(const cvl_description* description, size_t index) {
  return description != nullptr ? key_at(description->operators, index) : nullptr;
}

int64_t cvl_description_operator_uses(const cvl_description* description, size_t index) {
  const auto* entry = description != nullptr ? item_at(description->operators, index) : nullptr;
  return entry != nullptr ? entry->second : 0;
}

const char* cvl_description_unsupported(const cvl_description* description, size_t index) {
  return description != nullptr ? text_at(description->facts.unsupported, index) : nullptr;
}

const char* cvl_description_metadata_key(const cvl_description* description, size_t index) {
  return description != nullptr ? key_at(description->metadata, index) : nullptr;
}

const char* cvl_description_metadata_value(const cvl_description* description, size_t index) {
  return description != nullptr ? value_at(description->metadata, index) : nullptr;
}

cvl_status cvl_model_compare(const cvl_model* model, const cvl_tensor* const* inputs, size_t input_count,
                             double tolerance, cvl_comparison** comparison) {
  return create(comparison, "comparison", [&] {
    return compare_with_reference(need(model, "model").model, need_tensors(inputs, input_count, "inputs"), tolerance);
  });
}

void cvl_comparison_destroy(cvl_comparison* comparison) { delete comparison; }

double cvl_comparison_output_error(const cvl_comparison* comparison, size_t index) {
  const double* error = comparison != nullptr ? item_at(comparison->facts.output_errors, index) : nullptr;
  return error != nullptr ? *error : 0;
}

const char* cvl_comparison_layer_name(const cvl_comparison* comparison) {
  return departure_of(comparison) != nullptr ? departure_of(comparison)->name.c_str() : nullptr;
}

const char* cvl_comparison_layer_operator(const cvl_comparison* comparison) {
  return departure_of(comparison) != nullptr ? departure_of(comparison)->kind.c_str() : nullptr;
}

double cvl_comparison_layer_error(const cvl_comparison* comparison) {
  return departure_of(comparison) != nullptr ? departure_of(comparison)->error : 0;
}
