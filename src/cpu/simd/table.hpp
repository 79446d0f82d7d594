// Gathers the routines. One source file for each instruction set includes this, having named its Highway target.
// Only code between Highway's namespace macros uses that set, so no shared inline function can come to need it.
#pragma once

#include "cpu/simd/copy.hpp"
#include "cpu/simd/depthwise.hpp"
#include "cpu/simd/elementwise.hpp"
#include "cpu/simd/fold.hpp"
#include "cpu/simd/masks.hpp"
#include "cpu/simd/multiply.hpp"
#include "cpu/simd/targets.hpp"
#include "cpu/simd/vision.hpp"
#include "cpu/simd/winograd.hpp"

namespace convlite::cpu::HWY_NAMESPACE {

template <int kTile, int kSize, int kSide = kTile + kSize - 1>
inline constexpr Winograd kWinograd{kTile,
                                    kSize,
                                    kSide,
                                    Transform<kSide>::kStride,
                                    winograd_filters<kSide, kSize>,
                                    winograd_input<kSide>,
                                    winograd_output<kSide, kTile>};

inline constexpr Routines kRoutines{
    .lanes = kLanes,
    .panel_vectors = kPanelVectors,
    .multiply = multiply<FloatDot>,
    .depthwise = depthwise<FloatDot>,
    .pairs_rows = kPairsRows,
    .winograd = {kWinograd<2, 3>, kWinograd<4, 3>, kWinograd<2, 5>, kWinograd<2, 3, 5>},
    .winograd_gradient = {kWinograd<3, 4>, kWinograd<5, 2>, kWinograd<3, 2, 5>},
    .unary = unary,
    .binary = binary,
    .select = select,
    .copy = copy,
    .stream = stream,
    .transpose = transpose,
    .zip_bytes = zip_bytes,
    .unzip_bytes = unzip_bytes,
    .widen = widen,
    .narrow = narrow,
    .from_bools = from_bools,
    .to_bools = to_bools,
    .blend = blend,
    .blend_grid = blend_grid,
    .fold_rows = fold_rows,
    .fold_columns = fold_columns,
    .best_rows = best_rows,
    .softmax = softmax,
    .normalise = normalise,
    .vision = {blend_bytes, resize_row, sample_row, find_above},
};

}  // namespace convlite::cpu::HWY_NAMESPACE
