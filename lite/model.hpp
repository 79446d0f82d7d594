// A network on a device.
#pragma once

#include "core/process.hpp"
#include "lite/plan.hpp"
#include "lite/recent.hpp"

namespace convlite {

/// Owns the network, the packed weights and the recent plans. Any number of threads may share one.
class Model {
 public:
  /// Whether anything else may read the network's constants. If not, the model frees those that it has packed.
  enum class Weights : uint8_t { Shared, Own };

  /// Plans at once where the inputs' shapes are fixed, so that such a model fails here if it is going to.
  Model(Network network, Options options, Weights weights = Weights::Shared);
  /// Another network over `sibling`'s constants, with its options. Each weight is packed once for both.
  Model(Network network, const Model& sibling);

  /// From now on the model keeps its constants.
  const Network& network() const;
  const std::map<std::string, std::string>& metadata() const { return network_.metadata; }
  const std::vector<Port>& inputs() const { return network_.inputs; }
  const std::vector<Port>& outputs() const { return network_.outputs; }
  /// With the allocator filled in.
  const Options& options() const { return options_; }
  const Backend& backend() const { return *backend_; }
  const Device& device() const { return *device_; }

  /// Refuses a tensor that input number `index` does not declare.
  void check_input(size_t index, const TensorType& type) const;
  std::shared_ptr<const Plan> plan(const Signature& signature) const;

  static constexpr size_t kPlansKept = 16;
  static constexpr size_t kLaterSegmentsKept = 512;

 private:
  std::shared_ptr<const Plan> new_plan(const Signature& signature) const;

  Network network_;
  Options options_;
  std::shared_ptr<Backend> backend_;
  std::shared_ptr<Device> device_;
  std::shared_ptr<ConstantCache> constants_ = std::make_shared<ConstantCache>();
  // Siblings take turns too: a plan's packed weights are in the cache before the device has finished packing them.
  std::shared_ptr<Turn> planning_ = std::make_shared<Turn>("the model");
  mutable bool may_release_ = false;
  mutable Originals originals_;
  mutable Recent<std::shared_ptr<const Plan>, kPlansKept> plans_;
  mutable Recent<std::shared_ptr<const Plan>, kLaterSegmentsKept> later_segments_;
};

}  // namespace convlite
