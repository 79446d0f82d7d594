// ONNX's operators by name, for building a network without a file.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/network.hpp"

namespace convlite::onnx {

/// Integers also serve where an operator takes floats, and an empty list serves as any list. Tensors are on the host.
using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
                               std::vector<std::string>, Tensor>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// The operator `name` as the newest opset defines it. Other domains' operators are named as in
/// "com.microsoft.BiasGelu". Refuses an unknown operator, and an attribute that it does not take.
Lowering make_lowering(std::string_view name, const Attributes& attributes, int input_count, int output_count);

/// Every supported operator, sorted.
std::vector<std::string> operator_names();

}  // namespace convlite::onnx
