// Gathers the integer routines, as table.hpp does the others.
#pragma once

#include "cpu/simd/bytes.hpp"
#include "cpu/simd/depthwise.hpp"
#include "cpu/simd/multiply.hpp"
#include "cpu/simd/targets.hpp"

namespace convlite::cpu::HWY_NAMESPACE {

template <IntegerDot Dot>
inline constexpr ByteRoutines kByteRoutines{
    .input_shift = Dot::kInputShift,
    .multiply = multiply<Dot>,
    .depthwise = depthwise<Dot>,
    .interleave = interleave,
    .largest = largest,
    .lookup = lookup,
    .copy = copy_spaced_bytes,
    .quantise = quantise,
    .dequantise = dequantise,
};

}  // namespace convlite::cpu::HWY_NAMESPACE
