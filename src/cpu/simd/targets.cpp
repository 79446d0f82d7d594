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

/// For what not every compiler's `__builtin_cpu_supports` knows: EAX to EDX of a part of CPUID's leaf 7.
std::array<unsigned, 4> extended_features(unsigned part) {
  std::array<unsigned, 4> registers{};
  auto& [eax, ebx, ecx, edx] = registers;
  __get_cpuid_count(7, part, &eax, &ebx, &ecx, &edx);
  return registers;
}

bool has_avx_vnni() { return (extended_features(1)[0] >> 4 & 1U) != 0; }

/// With its products in bfloat16 and in 8 bits, and a system that knows its registers.
bool has_amx() {
  constexpr unsigned kInstructions = 1U << 22 | 1U << 24 | 1U << 25;
  constexpr unsigned kRegisters = 1U << 17 | 1U << 18;
  if ((extended_features(0)[3] & kInstructions) != kInstructions) return false;
  unsigned saved = 0;
  asm("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  return (saved & kRegisters) == kRegisters;
}

Routines with_amx(Routines routines) {
  routines.pairs.multiply = multiply_pairs_on_amx;
  routines.bytes.multiply = multiply_quads_on_amx;
  routines.matrix_speed = 4;
  return routines;
}

std::vector<Target> find_targets() {
  // These also check that the operating system saves the wide registers. Every processor with AVX2 has F16C.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  ByteRoutines vnni_bytes = kAvx512VnniBytes;
  if (__builtin_cpu_supports("avx512vbmi")) vnni_bytes.lookup = kVbmiLookup;
  const bool bf16 = vnni && __builtin_cpu_supports("avx512bf16");
  return {{"amx", with_amx(joined(kAvx512Bf16Routines, vnni_bytes)), bf16 && has_amx()},
          {"avx512bf16", joined(kAvx512Bf16Routines, vnni_bytes), bf16},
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
