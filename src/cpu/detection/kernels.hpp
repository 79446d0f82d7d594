// The table rows for what detectors do after their convolutions: ranking, suppressing, sampling and index arithmetic.
#pragma once

#include "graph/kernel.hpp"

namespace convlite::cpu {

extern const Kernel kTopKKernel;
extern const Kernel kSuppressionKernel;
extern const Kernel kScatterKernel;
extern const Kernel kGridSampleKernel;
extern const Kernel kRoiAlignKernel;
extern const Kernel kIntegerBinaryKernel;
extern const Kernel kIntegerCastKernel;
extern const Kernel kIntegerReduceKernel;
extern const Kernel kRunningSumKernel;

}  // namespace convlite::cpu
