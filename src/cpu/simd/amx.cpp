#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX3
#include "cpu/simd/amx.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "cpu/simd/targets.hpp"

namespace convlite::cpu {
namespace {

/// Linux lends a process the tile registers on request. They make its signal frames larger, so only a process that
/// multiplies narrow numbers asks.
bool may_use_tiles() {
  constexpr long kRequestPermission = 0x1023;
  constexpr long kTileData = 18;
  static const bool granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
}

/// A step takes as long whatever its depth, and shallower ones are no quicker than the vector units.
constexpr int kLeastDepth = 4;

/// VNNI finishes shorter sums in registers, in less time than tiles take to start and to store them.
constexpr int64_t kShortestIntegerSum = 16;

}  // namespace

void multiply_quads_on_amx(const Product& product) {
  const int depth = HWY_NAMESPACE::tile_depth(product);
  const bool pays = depth >= kLeastDepth && length_of(product.runs) >= kShortestIntegerSum;
  if (pays && may_use_tiles()) return HWY_NAMESPACE::multiply_in_tiles<true>(product, depth);
  kAvx512VnniBytes.multiply(product);
}

// The two round differently, so the choice must not depend on how the work was cut.
void multiply_pairs_on_amx(const Product& product) {
  const int depth = HWY_NAMESPACE::tile_depth(product);
  if (depth >= kLeastDepth && may_use_tiles()) return HWY_NAMESPACE::multiply_in_tiles<false>(product, depth);
  kAvx512Bf16Routines.pairs.multiply(product);
}

}  // namespace convlite::cpu
#endif
