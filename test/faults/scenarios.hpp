// Ways to use the library from start to finish, which between them reach each part of its interface.
#pragma once

#include <span>

#include "fixtures.hpp"
#include "injection.hpp"

namespace convlite::faults {

struct Trial {
  cvl_device device = CVL_DEVICE_CPU;
  std::optional<Fault> fault = {};
  Digest results = {};

  /// With the test's allocator if that is what fails.
  cvl::Options options() const;
  /// Ends the preparations. From here on, each call must be in an `attempt`.
  void start() const;
};

struct Scenario {
  const char* name;
  /// Destroys all that it makes.
  void (*play)(Trial& trial);
  /// After so many plays, the caches that last as long as the process hold as much after each.
  int warm_ups = 20;
};

std::span<const Scenario> scenarios();

}  // namespace convlite::faults
