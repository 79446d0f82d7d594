// Gathers the integer routines, as table.hpp does the others.
#pragma once

#include "cpu/simd/bytes.hpp"
#include "cpu/simd/depthwise.hpp"
#include "cpu/simd/multiply.hpp"
#include "cpu/simd/targets.hpp"

namespace convlite::cpu::HWY_NAMESPACE {

/// Dense products take `DenseDot`. If that is another, it is one of 16-bit numbers.
template <IntegerDot Dot, IntegerDot DenseDot = Dot>
inline constexpr ByteRoutines kByteRoutines{
    .input_shift = Dot::kInputShift,
    .multiply = multiply<DenseDot>,
    .widen = std::is_same_v<DenseDot, Dot> ? nullptr : widen_bytes,
    .depthwise = depthwise<Dot>,
    .interleave = interleave,
    .largest = largest,
    .lookup = lookup,
    .copy = copy_spaced_bytes,
    .quantise = quantise,
    .dequantise = dequantise,
};

}  // namespace convlite::cpu::HWY_NAMESPACE
