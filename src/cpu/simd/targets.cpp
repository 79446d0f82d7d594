#include "cpu/simd/targets.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include <cstdlib>

namespace convlite::cpu {
namespace {

Routines joined(Routines floats, const ByteRoutines& bytes) {
  floats.bytes = bytes;
  return floats;
}

#ifdef __x86_64__

/// Not every compiler's `__builtin_cpu_supports` knows it.
bool has_avx_vnni() {
  std::array<unsigned, 4> registers{};
  auto& [eax, ebx, ecx, edx] = registers;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0;
}

std::vector<Target> find_targets() {
  // These also check that the operating system saves the wide registers. Every processor with AVX2 has F16C.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  ByteRoutines vnni_bytes = kAvx512VnniBytes;
  if (__builtin_cpu_supports("avx512vbmi")) vnni_bytes.lookup = kVbmiLookup;
  return {{"avx512bf16", joined(kAvx512Bf16Routines, vnni_bytes), vnni && __builtin_cpu_supports("avx512bf16")},
          {"avx512vnni", joined(kAvx512Routines, vnni_bytes), vnni},
          {"avx512", joined(kAvx512Routines, kAvx512Bytes), avx512},
          {"avxvnni", joined(kAvx2Routines, kAvxVnniBytes), avx2 && has_avx_vnni()},
          {"avx2", joined(kAvx2Routines, kAvx2Bytes), avx2},
          {"ssse3", joined(kBaselineRoutines, kBaselineBytes), __builtin_cpu_supports("ssse3") != 0}};
}

#else

std::vector<Target> find_targets() {
  return {{"neondot", joined(kBaselineRoutines, kNeonDotBytes), (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0},
          {"neon", joined(kBaselineRoutines, kBaselineBytes), true}};
}

#endif

}  // namespace

const std::vector<Target>& compiled_targets() {
  // Never destroyed, since a model may still run while the process ends.
  static const auto* const targets = new std::vector<Target>(find_targets());
  return *targets;
}

const Target& choose_target() {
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
