#include "formats/onnx/custom.hpp"

#include "c_api/attributes.hpp"
#include "c_api/handles.hpp"

using namespace convlite;
using namespace convlite::c_api;

namespace {

struct Definition {
  cvl_operator functions{};
  UserData data;
};

/// One layer's use of a definition.
struct Use {
  std::shared_ptr<const Definition> definition;
  cvl_attributes attributes;
  int output_count;
};

Types infer(const Use& use, InputTypes types) {
  std::vector<cvl_tensor_type> inputs(types.size());
  for (int i = 0; i < types.size(); ++i) {
    if (types.find(i) == nullptr) continue;
    inputs[i] = {cvl_dtype(types[i].dtype), types[i].shape.rank(), {}};
    std::ranges::copy(types[i].shape, inputs[i].shape);
  }
  std::vector<cvl_tensor_type> outputs(use.output_count);
  const cvl_operator& functions = use.definition->functions;
  call_back([&] {
    return functions.shape_rule(functions.user, &use.attributes, inputs.data(), inputs.size(), outputs.data(),
                                outputs.size());
  });
  Types results;
  for (const cvl_tensor_type& output : outputs) {
    results.push_back({to_dtype(output.dtype), to_shape(output.rank, output.shape, "shape")});
  }
  return results;
}

ops::CustomLayer::Compute to_compute(const std::shared_ptr<const Use>& use, cvl_compute_fn function) {
  if (function == nullptr) return {};
  return [use, function](const Tensors& inputs, const Tensors& outputs, void* stream) {
    std::vector<cvl_tensor> tensors;
    std::vector<const cvl_tensor*> handles;
    tensors.reserve(size_t(inputs.size()) + outputs.size());
    for (const Tensors* group : {&inputs, &outputs}) {
      for (int i = 0; i < group->size(); ++i) {
        tensors.push_back({(*group)[i]});
        handles.push_back(tensors.back().tensor ? &tensors.back() : nullptr);
      }
    }
    call_back([&] {
      return function(use->definition->functions.user, &use->attributes, handles.data(), inputs.size(),
                      handles.data() + inputs.size(), outputs.size(), stream);
    });
  };
}

}  // namespace

cvl_status cvl_operator_register(const char* name, const cvl_operator* definition) {
  return guard([&] {
    const size_t size = need(definition, "definition").struct_size;
    require(size >= sizeof(cvl_operator), "the operator's struct_size is ", size, ", not sizeof(cvl_operator)");
    const auto kept = std::make_shared<Definition>();
    const cvl_operator& functions = kept->functions = *definition;
    require(functions.shape_rule != nullptr, "an operator needs a shape rule");
    require(functions.cpu != nullptr || functions.cuda != nullptr, "an operator needs a function for some device");
    onnx::register_custom(need_text(name, "name"), [kept](const onnx::Attributes& attributes, int output_count) {
      const auto use = std::make_shared<const Use>(Use{kept, {attributes}, output_count});
      return ops::CustomLayer{[use](InputTypes types) { return infer(*use, types); },
                              to_compute(use, kept->functions.cpu), to_compute(use, kept->functions.cuda)};
    });
    kept->data.adopt(functions.user, functions.release);
  });
}

cvl_status cvl_operator_unregister(const char* name) {
  return guard([&] { onnx::unregister_custom(need_text(name, "name")); });
}
