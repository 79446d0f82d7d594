#include "formats/onnx/custom.hpp"

#include <utility>

#include "core/process.hpp"
#include "ops/elementwise.hpp"

namespace convlite::onnx {
namespace {

/// Users' code, destructors included, runs outside the lock.
class Registry {
 public:
  CustomImporter find(std::string_view name) {
    const std::lock_guard lock(mutex_);
    const auto found = importers_.find(name);
    return found != importers_.end() ? found->second : nullptr;
  }

  CustomImporter exchange(const std::string& name, CustomImporter importer) {
    const std::lock_guard lock(mutex_);
    return std::exchange(importers_[name], std::move(importer));
  }

 private:
  Mutex mutex_;
  std::map<std::string, CustomImporter, std::less<>> importers_;
};

/// Never destroyed, since the users' runtimes are gone by the time the process exits.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

void register_custom(const std::string& name, CustomImporter importer) {
  registry().exchange(name, std::move(importer));
}

void unregister_custom(const std::string& name) {
  require(registry().exchange(name, nullptr) != nullptr, "no operator is registered as \"", name, "\"");
}

Lowering custom_lowering(std::string_view name, const Attributes& attributes, int output_count) {
  const CustomImporter importer = registry().find(name);
  if (!importer) return nullptr;
  const auto layer = std::make_shared<const ops::CustomLayer>(importer(attributes, output_count));
  return [name = std::string(name), layer](Graph& graph, Values inputs) {
    std::vector<const TensorType*> types;
    for (Value& input : inputs) {
      types.push_back(input ? &graph.type(input) : nullptr);
      // Restores the declared type where the layer before runs in another precision.
      if (graph.producer(input) != nullptr && is_float(graph.dtype(input))) {
        input = graph.add(ops::Copy{graph.dtype(input)}, {input});
      }
    }
    return graph.add_many(ops::Custom{name, layer, layer->shape_rule(InputTypes(types))}, inputs);
  };
}

}  // namespace convlite::onnx
