// Shares what is derived from a model's constants (folded values, packed weights) between its plans.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/tensor.hpp"

namespace convlite {

/// Holds an entry only while some `Constants` does, so its size follows the live plans. Thread-safe.
class ConstantCache {
 private:
  friend class Constants;
  struct Entry {
    std::vector<Tensor> sources;  // Kept so that their addresses, which are in the key, are not reused.
    std::vector<Tensor> results;
  };
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const Entry>> entries_;
  size_t sweep_at_ = 0;
};

/// One plan's use of the cache.
class Constants {
 public:
  explicit Constants(std::shared_ptr<ConstantCache> cache = std::make_shared<ConstantCache>())
      : cache_(std::move(cache)) {}

  /// What `make` gave before for this `recipe` and these host `sources`, or else what it gives now.
  /// The recipe must name everything else that the result depends on.
  std::vector<Tensor> derive(std::string recipe, const std::vector<Tensor>& sources,
                             const std::function<std::vector<Tensor>()>& make);

 private:
  std::shared_ptr<ConstantCache> cache_;
  std::vector<std::shared_ptr<const ConstantCache::Entry>> held_;
};

}  // namespace convlite
