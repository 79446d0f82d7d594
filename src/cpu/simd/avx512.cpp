#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX3
#include "cpu/simd/bf16.hpp"
#include "cpu/simd/table.hpp"

namespace convlite::cpu {

constinit const Routines kAvx512Routines = HWY_NAMESPACE::kRoutines;

constinit const Routines kAvx512Bf16Routines = [] {
  using namespace HWY_NAMESPACE;
  Routines routines = kRoutines;
  routines.pairs = {multiply<PairDot>, pair_columns, pair_rows};
  return routines;
}();

}  // namespace convlite::cpu
#endif
