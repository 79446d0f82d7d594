#include "c_api/attributes.hpp"
#include "c_api/model.hpp"
#include "lite/builder.hpp"

using namespace convlite;
using namespace convlite::c_api;

struct cvl_graph {
  Builder builder;
};

cvl_status cvl_graph_create(cvl_graph** graph) {
  return create(graph, "graph", [] { return Builder{}; });
}

void cvl_graph_destroy(cvl_graph* graph) { delete graph; }

cvl_status cvl_graph_add_input(cvl_graph* graph, const char* name, cvl_dtype dtype, int32_t rank, const int64_t* shape,
                               cvl_value* value) {
  return guard([&] {
    cvl_value& added = need(value, "value");
    const TensorType type{to_dtype(dtype), to_shape(rank, shape, "shape")};
    added = need(graph, "graph").builder.add_input(need_text(name, "name"), type);
  });
}

cvl_status cvl_graph_add_constant(cvl_graph* graph, const cvl_tensor* tensor, cvl_value* value) {
  return guard([&] {
    cvl_value& added = need(value, "value");
    added = need(graph, "graph").builder.add_constant(need_tensor(tensor, "tensor"));
  });
}

cvl_status cvl_graph_add_layer(cvl_graph* graph, const char* op, const char* name, const cvl_attributes* attributes,
                               const cvl_value* inputs, size_t input_count, cvl_value* outputs, size_t output_count) {
  return guard([&] {
    need(graph, "graph")
        .builder.add_layer(need_text(op, "op"), name != nullptr ? name : "",
                           attributes != nullptr ? attributes->attributes : onnx::Attributes{},
                           need_array(inputs, input_count, "inputs"), need_array(outputs, output_count, "outputs"));
  });
}

cvl_status cvl_graph_add_output(cvl_graph* graph, const char* name, cvl_value value) {
  return guard([&] { need(graph, "graph").builder.add_output(need_text(name, "name"), value); });
}

cvl_status cvl_graph_build(const cvl_graph* graph, const cvl_options* options, cvl_model** model) {
  return create(model, "model", [&] {
    return std::make_shared<const Model>(need(graph, "graph").builder.network(), options_or_defaults(options));
  });
}
