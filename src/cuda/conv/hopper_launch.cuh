// The host's part in a launch of any kernel that runs `HopperMainloop`.
#pragma once

#include "cuda/conv/filters.hpp"
#include "cuda/conv/hopper_parameters.cuh"
#include "cuda/conv/tensor_map.hpp"

namespace convlite::cuda {

/// All but the destination, the tensor maps, the addresses and the direction of the tiles.
HopperParameters hopper_parameters(const ConvShape& shape, const HopperSchedule& schedule);
/// With what `load_weights` needs to know of packed filters.
HopperParameters hopper_parameters(const ConvShape& shape, const HopperSchedule& schedule, const Filters& filters);

class HopperLaunch {
 public:
  HopperLaunch(const Problem& problem, const ConvShape& shape, const HopperSchedule& schedule, Workshop& workshop);

  /// Packs the filters first, if they are not constant.
  HopperParameters bound(const Call& call) const;
  size_t scratch_bytes() const { return filters_.scratch_bytes(); }

 private:
  Filters filters_;
  std::vector<std::pair<int, TensorMap>> maps_;  // With the input that each describes.
  // Held by pointer, since a closure does not keep the maps' alignment.
  std::shared_ptr<HopperParameters> fixed_;
};

}  // namespace convlite::cuda
