#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX3
#include "cpu/simd/table.hpp"

constinit const convlite::cpu::Routines convlite::cpu::kAvx512Routines = HWY_NAMESPACE::kRoutines;
#endif
