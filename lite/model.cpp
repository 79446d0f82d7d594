#include "lite/model.hpp"

#include <utility>

#include "lite/devices.hpp"

namespace convlite {
namespace {

std::string declared_text(const Shape& shape) {
  std::string result = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) {
    result += text(axis > 0 ? "," : "", shape[axis] == kOpenSize ? "?" : text(shape[axis]));
  }
  return result + "]";
}

}  // namespace

Model::Model(Network network, Options options, Weights weights)
    : network_(std::move(network)),
      options_(std::move(options)),
      backend_(open_backend(options_)),
      device_(backend_->device()),
      may_release_(weights == Weights::Own) {
  if (!options_.allocator) options_.allocator = device_->allocator();
  Signature fixed;
  for (const Port& port : inputs()) {
    if (!port.shape || std::ranges::count(*port.shape, kOpenSize) > 0) return;
    fixed.inputs.push_back({Layout::row_major({port.dtype, *port.shape})});
  }
  plan(fixed);
}

Model::Model(Network network, const Model& sibling)
    : network_(std::move(network)),
      options_(sibling.options_),
      backend_(sibling.backend_),
      device_(sibling.device_),
      constants_(sibling.constants_),
      planning_(sibling.planning_) {}

const Network& Model::network() const {
  const std::lock_guard lock(*planning_);
  may_release_ = false;
  originals_.restore(*backend_);
  return network_;
}

void Model::check_input(size_t index, const TensorType& type) const {
  const Port& port = inputs()[index];
  require(type.dtype == port.dtype, "input \"", port.name, "\" is ", type.dtype, ", but the model expects ",
          port.dtype);
  const auto fits = [](int64_t declared, int64_t size) { return declared == kOpenSize || declared == size; };
  if (port.shape && !std::ranges::equal(*port.shape, type.shape, fits)) {
    fail(ErrorCode::InvalidArgument, "input \"", port.name, "\" has shape ", type.shape, ", but the model expects ",
         declared_text(*port.shape));
  }
}

/// Most models are planned once. One that is planned again may well be planned often, so it keeps its constants.
std::shared_ptr<const Plan> Model::new_plan(const Signature& signature) const {
  originals_.restore(*backend_);
  return make_plan(network_, signature, *backend_, options_, constants_,
                   std::exchange(may_release_, false) ? &originals_ : nullptr);
}

std::shared_ptr<const Plan> Model::plan(const Signature& signature) const {
  const std::lock_guard lock(*planning_);
  const auto find_or_make = [&](auto& cache) {
    const auto* known = cache.find([&](const auto& plan) { return plan->signature == signature; });
    return known != nullptr ? *known : cache.add(new_plan(signature));
  };
  return signature.remainder ? find_or_make(later_segments_) : find_or_make(plans_);
}

}  // namespace convlite
