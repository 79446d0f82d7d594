// The vector of floats for the instruction set being compiled, and the ends of rows that do not fill one.
#pragma once

#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#include <hwy/highway.h>

#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "cpu/simd/routines.hpp"

/// For loops over arrays of vectors, which stay in registers only if every index is a constant.
#define CONVLITE_UNROLL _Pragma("GCC unroll 32")
/// For lambdas, which do not inherit the instruction set on every compiler.
#define CONVLITE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace convlite::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Bytes = hn::Repartition<uint8_t, Floats>;
using Vector = hn::Vec<Floats>;

inline constexpr int kLanes = HWY_LANES(float);
inline constexpr int kRegisters = HWY_ARCH_X86 && kLanes < 16 ? 16 : 32;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector zero() { return hn::Zero(Floats()); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }
HWY_INLINE Vector load_bytes(const uint8_t* from) {
  return hn::ConvertTo(Floats(), hn::PromoteTo(Integers(), hn::LoadU(hn::Rebind<uint8_t, Floats>(), from)));
}
/// Whether a vector may go past the caches to this address.
HWY_INLINE bool is_aligned(const void* address) { return reinterpret_cast<uintptr_t>(address) % sizeof(Vector) == 0; }

// Bounds that keep a NaN in `x`. The x86 instructions give their second operand if either is NaN.
HWY_INLINE Vector at_least(Vector low, Vector x) {
  return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}
HWY_INLINE Vector at_most(Vector high, Vector x) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(x > high, high, x);
}
HWY_INLINE Vector between(float low, float high, Vector x) { return at_most(splat(high), at_least(splat(low), x)); }
HWY_INLINE Vector clamped(const Clamp& clamp, Vector x) { return between(clamp.low, clamp.high, x); }

/// The step of a product. Other dot types take lanes that each hold several narrow numbers.
struct FloatDot {
  /// For each operand, once it is made ready.
  static constexpr int kRegistersEach = 1;

  static HWY_INLINE Vector add(Vector a, Vector b, Vector sum) { return hn::MulAdd(a, b, sum); }
};

/// All of a vector's lanes.
struct Whole {
  static HWY_INLINE Vector load(const float* from) { return HWY_NAMESPACE::load(from); }
  static HWY_INLINE void store(Vector value, float* to) { HWY_NAMESPACE::store(value, to); }
  static HWY_INLINE Vector or_else(Vector value, Vector /*filler*/) { return value; }
};

/// The first lanes of a vector, at least one unless masks are free. Memory past them is not touched, and they load as
/// zero.
class Part {
 public:
  HWY_INLINE explicit Part(int64_t count)
      : count_(int(std::min<int64_t>(count, kLanes))), mask_(hn::FirstN(Floats(), count_)) {}

  HWY_INLINE Vector load(const float* from) const {
    if (!kMasksAreFree && HWY_LIKELY(count_ == kLanes)) return Whole::load(from);
    if constexpr (kHasMasks) return hn::MaskedLoad(mask_, Floats(), from);
    float lanes[kLanes] = {};
    move_lanes(from, lanes);
    return Whole::load(lanes);
  }

  HWY_INLINE void store(Vector value, float* to) const {
    if (!kMasksAreFree && HWY_LIKELY(count_ == kLanes)) return Whole::store(value, to);
    if constexpr (kHasMasks) return hn::BlendedStore(value, mask_, Floats(), to);
    float lanes[kLanes];
    Whole::store(value, lanes);
    move_lanes(lanes, to);
  }

  HWY_INLINE Vector or_else(Vector value, Vector filler) const { return hn::IfThenElse(mask_, value, filler); }

 private:
  static constexpr bool kHasMasks = kLanes > 4;
  static constexpr bool kMasksAreFree = !HWY_MEM_OPS_MIGHT_FAULT;

  /// As bytes, since a file's tensors start at any byte.
  HWY_INLINE void move_lanes(const float* from, float* to) const {
    std::memcpy(to, from, sizeof(float));
    if (count_ > 1) std::memcpy(to + 1, from + 1, sizeof(float));
    if (count_ > 2) std::memcpy(to + 2, from + 2, sizeof(float));
  }

  int count_;
  hn::Mask<Floats> mask_;
};

template <int kVectors>
HWY_INLINE void store_row(const Vector (&row)[kVectors], const Part& last, float* to) {
  CONVLITE_UNROLL for (int v = 0; v + 1 < kVectors; ++v) store(row[v], to + v * kLanes);
  last.store(row[kVectors - 1], to + (kVectors - 1) * kLanes);
}

/// Calls `body(row, column, lanes)` for each vector of a block, where `lanes` is a `Whole` or a `Part`.
template <class Body>
HWY_INLINE void for_each_vector(Extent extent, const Body& body) {
  const int64_t whole = extent.columns / kLanes * kLanes;
  const Part rest(extent.columns - whole);
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t column = 0; column < whole; column += kLanes) body(row, column, Whole());
    if (whole < extent.columns) body(row, whole, rest);
  }
}

}  // namespace convlite::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
