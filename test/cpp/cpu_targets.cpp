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
    // Only products in bfloat16 set a target that has them apart from the next. Float16 exercises the conversions.
    const bool has_pairs = target.routines->pairs.multiply != nullptr;
    targets.push_back(
        {"cpu_" + name, "cpu", has_pairs ? std::vector{DType::BF16} : std::vector{DType::F32, DType::F16}, select});
  }
  return targets;
}

}  // namespace convlite::test
