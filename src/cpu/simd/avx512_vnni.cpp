#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX3
#include "cpu/simd/byte_table.hpp"
#include "cpu/simd/vbmi.hpp"

namespace convlite::cpu {

constinit const ByteRoutines kAvx512VnniBytes = HWY_NAMESPACE::kByteRoutines<HWY_NAMESPACE::QuadDot>;
constinit const LookupBytes kVbmiLookup = HWY_NAMESPACE::lookup_by_permuting;

}  // namespace convlite::cpu
#endif
