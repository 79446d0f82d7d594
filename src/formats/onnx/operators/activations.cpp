#include "formats/onnx/operators/activations.hpp"

#include <cctype>

namespace convlite::onnx {
namespace {

using Definition = Expr (*)(Expr x, double alpha, double beta);

struct NamedActivation {
  std::string_view name;
  Definition definition;
  int parameters = 0;
  double alpha = 0;
  double beta = 0;
};

template <Function kKind>
Expr primitive(Expr x, double alpha, double beta) {
  return x.apply(kKind, alpha, beta);
}

constexpr auto kActivations = std::to_array<NamedActivation>({
    {"Identity", primitive<Function::Identity>},
    {"Relu", primitive<Function::Relu>},
    {"Sigmoid", primitive<Function::Sigmoid>},
    {"Tanh", primitive<Function::Tanh>},
    {"Softplus", primitive<Function::Softplus>},
    {"HardSwish", primitive<Function::HardSwish>},
    {"LeakyRelu", primitive<Function::LeakyRelu>, 1, 0.01},
    {"Elu", primitive<Function::Elu>, 1, 1},
    {"HardSigmoid", primitive<Function::HardSigmoid>, 2, 0.2, 0.5},
    {"Clip", primitive<Function::Clip>, 2, -kInfinity, kInfinity},
    {"Softsign", [](Expr x, double, double) { return softsign(x); }},
    {"ThresholdedRelu", [](Expr x, double alpha, double) { return thresholded(x, alpha); }, 1, 1},
    {"Affine", [](Expr x, double alpha, double beta) { return x * alpha + beta; }, 2, 1, 0},
    {"ScaledTanh", [](Expr x, double alpha, double beta) { return (x * beta).apply(Function::Tanh) * alpha; }, 2, 1, 1},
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

Activation named_activation(std::string_view name, std::span<const double> parameters) {
  NamedActivation found = find_activation(name);
  if (!parameters.empty()) found.alpha = parameters[0];
  if (parameters.size() > 1) found.beta = parameters[1];
  return [found](Expr x) { return found.definition(x, found.alpha, found.beta); };
}

}  // namespace convlite::onnx
