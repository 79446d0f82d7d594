#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX2
#include "cpu/simd/byte_table.hpp"

namespace convlite::cpu {

constinit const ByteRoutines kAvx2Bytes =
    HWY_NAMESPACE::kByteRoutines<HWY_NAMESPACE::WideningDot, HWY_NAMESPACE::ShortDot>;
constinit const ByteRoutines kAvxVnniBytes = HWY_NAMESPACE::kByteRoutines<HWY_NAMESPACE::QuadDot>;

}  // namespace convlite::cpu
#endif
