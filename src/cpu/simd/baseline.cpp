#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_SSSE3
#else
// The routines keep vectors in arrays, which scalable vectors do not allow.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
#include "cpu/simd/table.hpp"

constinit const convlite::cpu::Routines convlite::cpu::kBaselineRoutines = HWY_NAMESPACE::kRoutines;
