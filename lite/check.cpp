#include "lite/check.hpp"

#include <cmath>

#include "lite/context.hpp"

namespace convlite {
namespace {

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (TensorType(actual) != TensorType(expected)) return INFINITY;
  const std::vector<double> got = actual.reals();
  const std::vector<double> wanted = expected.reals();
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(got[i]) && std::isfinite(wanted[i])) {
      difference += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      size += wanted[i] * wanted[i];
    } else if (got[i] != wanted[i] && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return INFINITY;
    }
  }
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

std::vector<Tensor> run(std::shared_ptr<const Model> model, std::span<const Tensor> inputs) {
  std::vector<Tensor> outputs;
  Context(std::move(model)).run(inputs, outputs);
  return outputs;
}

void add_outputs(Network& network, const Layer& layer) {
  for (const Slot slot : layer.outputs) {
    if (slot != kNoSlot) network.outputs.push_back({layer.name, slot});
  }
}

/// What the references make of each layer's outputs, and of the network's.
std::map<Slot, Tensor> reference_values(Network network, std::span<const Tensor> inputs) {
  for (const Layer& layer : network.layers) add_outputs(network, layer);
  const std::vector<Tensor> outputs = run(std::make_shared<Model>(network, Options{.device = "reference"}), inputs);
  std::map<Slot, Tensor> values;
  for (size_t i = 0; i < outputs.size(); ++i) values[network.outputs[i].slot] = outputs[i];
  return values;
}

std::vector<double> errors_of(const std::shared_ptr<const Model>& model, std::span<const Tensor> inputs,
                              const std::map<Slot, Tensor>& expected) {
  std::vector<double> errors;
  for (const Tensor& output : run(model, inputs)) {
    errors.push_back(relative_error(output, expected.at(model->outputs()[errors.size()].slot)));
  }
  return errors;
}

}  // namespace

Comparison compare_with_reference(const std::shared_ptr<const Model>& model, std::span<const Tensor> inputs,
                                  double tolerance) {
  require(tolerance >= 0, "the tolerance ", tolerance, " must not be negative");
  const std::map<Slot, Tensor> expected = reference_values(model->network(), inputs);
  Comparison comparison{errors_of(model, inputs, expected), std::nullopt};
  if (std::ranges::max(comparison.output_errors) <= tolerance) return comparison;

  Network start = model->network();
  start.layers.clear();
  for (const Layer& layer : model->network().layers) {
    start.outputs.clear();
    add_outputs(start, start.layers.emplace_back(layer));
    if (start.outputs.empty()) continue;
    // A layer whose only use is as an output may write float32 directly, and hide an overflow of its own type.
    add_outputs(start, layer);
    const double error = std::ranges::max(errors_of(std::make_shared<Model>(start, *model), inputs, expected));
    if (error <= tolerance) continue;
    comparison.departure = {layer.kind, layer.name, error};
    break;
  }
  return comparison;
}

}  // namespace convlite
