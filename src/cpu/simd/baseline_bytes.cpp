#include "cpu/simd/baseline_target.hpp"
#include "cpu/simd/byte_table.hpp"

namespace convlite::cpu {

#ifdef __x86_64__
constinit const ByteRoutines kBaselineBytes =
    HWY_NAMESPACE::kByteRoutines<HWY_NAMESPACE::WideningDot, HWY_NAMESPACE::ShortDot>;
#else
constinit const ByteRoutines kBaselineBytes = HWY_NAMESPACE::kByteRoutines<HWY_NAMESPACE::WideningDot>;
constinit const ByteRoutines kNeonDotBytes = HWY_NAMESPACE::kByteRoutines<HWY_NAMESPACE::QuadDot>;
#endif

}  // namespace convlite::cpu
