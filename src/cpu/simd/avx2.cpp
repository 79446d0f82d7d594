#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX2
#include "cpu/simd/table.hpp"

constinit const convlite::cpu::Routines convlite::cpu::kAvx2Routines = HWY_NAMESPACE::kRoutines;
#endif
