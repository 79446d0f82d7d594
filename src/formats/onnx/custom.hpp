// The operators that users register by name, for the whole process. Thread-safe.
#pragma once

#include "formats/onnx/operators.hpp"
#include "ops/custom.hpp"

namespace convlite::onnx {

using CustomImporter = std::function<ops::CustomLayer(const Attributes& attributes, int output_count)>;

/// Replaces any other operator of that name, for the layers that are read from now on.
void register_custom(const std::string& name, CustomImporter importer);
void unregister_custom(const std::string& name);

/// Empty if no operator is registered as `name`.
Lowering custom_lowering(std::string_view name, const Attributes& attributes, int output_count);

}  // namespace convlite::onnx
