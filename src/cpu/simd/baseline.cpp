#include "cpu/simd/baseline_target.hpp"
#include "cpu/simd/table.hpp"

constinit const convlite::cpu::Routines convlite::cpu::kBaselineRoutines = HWY_NAMESPACE::kRoutines;
