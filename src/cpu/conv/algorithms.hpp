// The algorithms for convolutions whose filters span several channels, with their costs in cycles of one core.
#pragma once

#include "cpu/conv/geometry.hpp"

namespace convlite::cpu {

/// The matrix product of windows and filters. It takes any plain or deformable convolution.
Launch prepare_direct(const Problem& problem, Workshop& workshop);
double direct_cycles(const Geometry& geometry, const Routines& simd);

bool suits_winograd(const Geometry& geometry);
Launch prepare_winograd(const Problem& problem, Workshop& workshop, const Winograd& transforms);
double winograd_cycles(const Geometry& geometry, const Routines& simd, const Winograd& transforms);

struct Algorithm {
  double cycles;
  const Winograd* winograd;  ///< Null for the direct product.
};
std::vector<Algorithm> algorithms_by_cost(const Geometry& geometry, const Routines& simd);
Launch prepare_convolution(const Problem& problem, Workshop& workshop, const Winograd* winograd);

/// Whether `problem` is a float32 `ops::Conv` that reads at least one input element.
bool is_f32_convolution(const Problem& problem);
/// Packed filters, and channels-last images.
Format convolution_format(const Problem& problem, int index);

/// Weights arrive from memory while the multiplies run, so the slower of the two sets the time.
inline double overlapped_cycles(double multiply_cycles, double weights) {
  constexpr double kCyclesToStreamFloat = 0.6;
  return std::max(multiply_cycles, weights * kCyclesToStreamFloat) + weights * kCyclesToStreamFloat / 8;
}

}  // namespace convlite::cpu
