// How a model is to run.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/device.hpp"

namespace convlite {

struct Problem;

/// Overrides of the planner's choices, for tests and sweeps.
struct Tuning {
  /// This kernel gets every problem that it accepts.
  std::string kernel = {};
  /// Picks among the `count` variants that `kernel` offers for a problem, best first.
  std::function<size_t(std::string_view kernel, const Problem& problem, size_t count)> variant = {};
};

/// The values are those of the C ABI.
enum class LogLevel : int32_t { Debug = 10, Info = 20 };

struct Options {
  /// "cpu", "cuda", "cuda:N", "auto", or "reference" for the operators' plain definitions.
  std::string device = "auto";
  /// None for the model's own.
  std::optional<DType> precision = {};
  /// The most CPU threads that one run uses; 0 for all that the process may use.
  int threads = 0;
  /// The cores to which the pool's workers are pinned while they serve this model; empty for no pinning.
  std::vector<int> affinity = {};
  /// The source of weights, arenas and outputs on the model's device; null for the device's own.
  std::shared_ptr<Allocator> allocator = {};
  Tuning tuning = {};
  /// May be empty.
  std::function<void(LogLevel level, const std::string& message)> log = {};
};

}  // namespace convlite
