#include "cpu/simd/baseline_target.hpp"
#include "cpu/simd/byte_table.hpp"

namespace convlite::cpu {

constinit const ByteRoutines kBaselineBytes = HWY_NAMESPACE::kByteRoutines<HWY_NAMESPACE::WideningDot>;
#ifndef __x86_64__
constinit const ByteRoutines kNeonDotBytes = HWY_NAMESPACE::kByteRoutines<HWY_NAMESPACE::QuadDot>;
#endif

}  // namespace convlite::cpu
