// Gathers the routines. One source file for each instruction set includes this, having named its Highway target.
// Only code between Highway's namespace macros uses that set, so no shared inline function can come to need it.
#pragma once

#include "cpu/simd/copy.hpp"
#include "cpu/simd/depthwise.hpp"
#include "cpu/simd/elementwise.hpp"
#include "cpu/simd/fold.hpp"
#include "cpu/simd/multiply.hpp"
#include "cpu/simd/targets.hpp"
#include "cpu/simd/vision.hpp"
#include "cpu/simd/winograd.hpp"

namespace convlite::cpu::HWY_NAMESPACE {

template <int kTile>
inline constexpr Winograd kWinograd{kTile, winograd_filters<kTile>, winograd_input<kTile>, winograd_output<kTile>};

inline constexpr Routines kRoutines{
    .lanes = kLanes,
    .panel_vectors = kPanelVectors,
    .multiply = multiply<FloatDot>,
    .depthwise = depthwise,
    .winograd = {kWinograd<2>, kWinograd<4>},
    .unary = unary,
    .binary = binary,
    .copy = copy,
    .widen = widen,
    .narrow = narrow,
    .blend = blend,
    .fold_rows = fold_rows,
    .fold_columns = fold_columns,
    .softmax = softmax,
    .normalise = normalise,
    .vision = {blend_bytes, resize_row, find_above},
};

}  // namespace convlite::cpu::HWY_NAMESPACE
