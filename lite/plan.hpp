// Turns a network into a program, for given inputs.
#pragma once

#include "graph/backend.hpp"
#include "graph/layout.hpp"
#include "graph/segment.hpp"
#include "lite/options.hpp"
#include "lite/originals.hpp"

namespace convlite {

/// All that a plan depends on in a call's tensors.
struct Signature {
  std::vector<External> inputs;
  std::vector<External> outputs;  ///< Empty where the library allocates them, row-major.
  /// For a segment after the first: what the one before left, and the bytes of the values that it needs, in order.
  std::shared_ptr<const Remainder> remainder = {};
  std::string needed_values = {};

  bool operator==(const Signature&) const = default;
};

/// One segment of a network; most have only one. Immutable, and shared by a model's contexts.
struct Plan {
  Signature signature;
  Types output_types;
  Constants constants;
  Program program;
  std::shared_ptr<const Remainder> rest = {};  ///< If there is one, the outputs are what it takes, not the model's.
};

/// `options.allocator` must be set. With `originals`, a plan that is the whole network releases its weights to that.
std::shared_ptr<const Plan> make_plan(const Network& network, const Signature& signature, const Backend& backend,
                                      const Options& options, std::shared_ptr<ConstantCache> cache,
                                      Originals* originals = nullptr);

}  // namespace convlite
