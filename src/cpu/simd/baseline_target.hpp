// Names the instruction set that every processor of the architecture is taken to have.
#pragma once

#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_SSSE3
#else
// The routines keep vectors in arrays, which scalable vectors do not allow.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
