// The instruction sets that the routines are compiled for, and the choice among them.
#pragma once

#include <string_view>
#include <vector>

#include "cpu/simd/routines.hpp"

namespace convlite::cpu {

/// The environment variable that names the best instruction set to use. It is read when a model is loaded.
inline constexpr const char* kTargetVariable = "CONVLITE_CPU";

struct Target {
  std::string_view name;
  Routines routines;
  bool supported;  ///< By this processor.
};

/// Best first.
const std::vector<Target>& compiled_targets();
/// The best supported target that the environment allows.
const Target& choose_target();

extern const Routines kAvx512Bf16Routines;
extern const Routines kAvx512Routines;
extern const Routines kAvx2Routines;
extern const Routines kBaselineRoutines;

extern const ByteRoutines kAvx512VnniBytes;
extern const ByteRoutines kAvx512Bytes;
extern const ByteRoutines kAvxVnniBytes;
extern const ByteRoutines kAvx2Bytes;
extern const ByteRoutines kNeonDotBytes;
extern const ByteRoutines kBaselineBytes;
extern const LookupBytes kVbmiLookup;

void multiply_quads_on_amx(const Product& product);
void multiply_pairs_on_amx(const Product& product);

}  // namespace convlite::cpu
