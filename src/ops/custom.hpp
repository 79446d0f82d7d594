// An operator that the user defines.
#pragma once

#include <functional>

#include "ops/op.hpp"

namespace convlite::ops {

/// The user's functions, for one layer with its attributes.
struct CustomLayer {
  /// The tensors are row-major. `stream` is the native one.
  using Compute = std::function<void(const Tensors& inputs, const Tensors& outputs, void* stream)>;

  std::function<Types(InputTypes inputs)> shape_rule;
  Compute cpu;  ///< Either may be empty.
  Compute cuda;
};

struct Custom {
  static constexpr std::string_view kName = "Custom";
  static constexpr PrecisionRule kPrecision{.untouched_inputs = ~0U};
  std::string name;
  std::shared_ptr<const CustomLayer> layer;
  Types results;  ///< What the shape rule gave, so that no pass calls it again.

  auto attributes() const { return std::tuple(name, reinterpret_cast<uintptr_t>(layer.get())); }
  Types infer(InputTypes /*in*/) const { return results; }
  void reference(const Tensors& in, const Tensors& out) const;

  /// Fails if the user gave none for that place.
  const CustomLayer::Compute& function_for(Place place) const;
};

}  // namespace convlite::ops
