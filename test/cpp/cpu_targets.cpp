#include <cstdlib>

#include "cpu/simd/targets.hpp"
#include "harness.hpp"

namespace convlite::test {

std::vector<Target> cpu_targets() {
  std::vector<Target> targets;
  const std::vector<cpu::Target>& compiled = cpu::compiled_targets();
  for (size_t i = 0; i < compiled.size(); ++i) {
    const cpu::Target& target = compiled[i];
    if (!target.supported) continue;
    const std::string name(target.name);
    const auto select = [name](bool on) {
      on ? setenv(cpu::kTargetVariable, name.c_str(), 1)
         : unsetenv(cpu::kTargetVariable);  // NOLINT(concurrency-mt-unsafe)
    };
    // A target is tested in the types that set it apart from the next. Float16 exercises the conversions.
    std::vector<DType> dtypes;
    if (target.routines.pairs.multiply != nullptr) {
      dtypes = {DType::BF16};
    } else if (i + 1 == compiled.size() || target.routines.multiply != compiled[i + 1].routines.multiply) {
      dtypes = {DType::F32, DType::F16};
    }
    targets.push_back({"cpu_" + name, "cpu", dtypes, select});
  }
  return targets;
}

}  // namespace convlite::test
