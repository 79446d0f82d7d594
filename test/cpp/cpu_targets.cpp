#include <cstdlib>

#include "cpu/simd/targets.hpp"
#include "harness.hpp"

namespace convlite::test {

std::vector<Target> cpu_targets() {
  std::vector<Target> targets;
  for (const cpu::Target& target : cpu::compiled_targets()) {
    if (!target.supported) continue;
    const std::string name(target.name);
    const auto select = [name](bool on) {
      on ? setenv(cpu::kTargetVariable, name.c_str(), 1)
         : unsetenv(cpu::kTargetVariable);  // NOLINT(concurrency-mt-unsafe)
    };
    targets.push_back({"cpu_" + name, "cpu", {DType::F32}, select});
  }
  return targets;
}

}  // namespace convlite::test
