#include "formats/onnx/operators/activations.hpp"

#include <cctype>

namespace convlite::onnx {
namespace {

struct NamedActivation {
  std::string_view name;
  ops::Function function;
  int parameters = 0;
};

constexpr auto kActivations = std::to_array<NamedActivation>({
    {"Identity", {Function::Identity}},
    {"Relu", {Function::Relu}},
    {"Sigmoid", {Function::Sigmoid}},
    {"Tanh", {Function::Tanh}},
    {"Softplus", {Function::Softplus}},
    {"HardSwish", {Function::HardSwish}},
    {"LeakyRelu", {Function::LeakyRelu, 0.01F}, 1},
    {"Elu", {Function::Elu, 1}, 1},
    {"HardSigmoid", {Function::HardSigmoid, 0.2F, 0.5F}, 2},
    {"Clip", {Function::Clip, -float(kInfinity), float(kInfinity)}, 2},
});

const NamedActivation& find_activation(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const NamedActivation& activation : kActivations) {
    if (std::ranges::equal(name, activation.name, {}, lower, lower)) return activation;
  }
  fail(ErrorCode::Unsupported, "activation \"", name, "\" is not supported");
}

}  // namespace

int parameter_count(std::string_view activation) { return find_activation(activation).parameters; }

ops::Function named_activation(std::string_view name, std::span<const double> parameters) {
  ops::Function function = find_activation(name).function;
  if (!parameters.empty()) function.alpha = float(parameters[0]);
  if (parameters.size() > 1) function.beta = float(parameters[1]);
  return function;
}

}  // namespace convlite::onnx
