// Holds every kernel of every backend against the reference.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/dtype.hpp"

namespace convlite::test {

/// A backend in one configuration.
struct Target {
  std::string name;
  std::string device;
  std::vector<DType> dtypes;  ///< None if only its integer kernels set it apart.
  /// Called with true before a test and false after it, to force an instruction set.
  std::function<void(bool)> select = [](bool) {};
};

std::vector<Target> cpu_targets();
std::vector<Target> cuda_targets();

}  // namespace convlite::test
