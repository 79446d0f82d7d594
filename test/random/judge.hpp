// Plans a trial, runs it, and holds the result against the reference.
#pragma once

#include "trial.hpp"

namespace convlite::test {

struct Verdict {
  bool compared = false;  ///< If not, the reference promises nothing for these inputs.
  std::string fault = {};
  /// The device can run nothing more, as after a GPU's stray access.
  bool is_fatal = false;
  double worst = 0;  ///< The largest share of its tolerance that a float used.
  /// For each float output that is computed and not all zero, its median tolerance over its root mean square.
  std::vector<double> tolerances = {};
  /// Each step's operator and kernel, and the kernel's variant.
  std::vector<std::pair<std::string, std::string>> steps = {};
};

/// Besides wrong numbers, it is a fault to refuse the graph, to write outside an output's elements, and to give other
/// bits in a second run. `planned` is run in place of the trial's graph, to show that a fault would be seen.
Verdict judge(const Trial& trial, const Graph* planned = nullptr);

}  // namespace convlite::test
