#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX3
#include "cpu/simd/byte_table.hpp"

constinit const convlite::cpu::ByteRoutines convlite::cpu::kAvx512Bytes =
    HWY_NAMESPACE::kByteRoutines<HWY_NAMESPACE::WideningDot, HWY_NAMESPACE::ShortDot>;
#endif
