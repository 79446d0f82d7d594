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

template <bool kIntegers>
void multiply_or_fall_back(const Product& product, Multiply in_vectors) {
  // A step takes as long whatever its depth, and shallower ones are no quicker than the vector units.
  constexpr int kLeastDepth = 4;
  const int depth = HWY_NAMESPACE::tile_depth(product);
  depth >= kLeastDepth&& may_use_tiles() ? HWY_NAMESPACE::multiply_in_tiles<kIntegers>(product, depth)
                                         : in_vectors(product);
}

}  // namespace

void multiply_quads_on_amx(const Product& product) { multiply_or_fall_back<true>(product, kAvx512VnniBytes.multiply); }

void multiply_pairs_on_amx(const Product& product) {
  multiply_or_fall_back<false>(product, kAvx512Bf16Routines.pairs.multiply);
}

}  // namespace convlite::cpu
#endif
