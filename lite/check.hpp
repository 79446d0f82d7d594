// Compares a model's results with the operators' references, and finds where they part.
#pragma once

#include "lite/model.hpp"

namespace convlite {

/// Errors are ‖y − reference‖ / ‖reference‖, and infinite where the shapes or the non-finite elements differ.
struct Comparison {
  struct Departure {
    std::string kind;
    std::string name;
    double error = 0;
  };
  std::vector<double> output_errors;
  /// The first layer whose error is past the tolerance, if an output's is.
  std::optional<Departure> departure;
};

/// Takes host inputs. It is slow: the references are plain loops. Each suspect layer is run as the end of the network,
/// so the layers before it are fused as they are in the model.
Comparison compare_with_reference(const std::shared_ptr<const Model>& model, std::span<const Tensor> inputs,
                                  double tolerance);

}  // namespace convlite
