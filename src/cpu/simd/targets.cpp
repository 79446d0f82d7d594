#include "cpu/simd/targets.hpp"

#include <cstdlib>

namespace convlite::cpu {

std::vector<Target> compiled_targets() {
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers. Every processor with AVX2 has F16C.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return {{"avx512bf16", &kAvx512Bf16Routines, avx512 && __builtin_cpu_supports("avx512bf16")},
          {"avx512", &kAvx512Routines, avx512},
          {"avx2", &kAvx2Routines, avx2},
          {"ssse3", &kBaselineRoutines, __builtin_cpu_supports("ssse3") != 0}};
#else
  return {{"neon", &kBaselineRoutines, true}};
#endif
}

Target choose_target() {
  const char* variable = std::getenv(kTargetVariable);  // NOLINT(concurrency-mt-unsafe)
  const std::string_view cap = variable != nullptr ? variable : "";
  bool allowed = cap.empty();
  std::string names;
  for (const Target& target : compiled_targets()) {
    allowed = allowed || target.name == cap;
    if (allowed && target.supported) return target;
    names += text(names.empty() ? "" : ", ", target.name);
  }
  require(allowed, kTargetVariable, " is \"", cap, "\", but must be one of ", names);
  fail(ErrorCode::Device, "the processor has none of the instruction sets ", names);
}

}  // namespace convlite::cpu
