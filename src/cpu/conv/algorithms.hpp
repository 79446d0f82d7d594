// The algorithms for convolutions whose filters span several channels, with their costs in cycles of one core.
#pragma once

#include "cpu/conv/geometry.hpp"

namespace convlite::cpu {

struct Algorithm {
  const Winograd* winograd = nullptr;  ///< Null for the direct product of windows and filters.
  /// Winograd's filters are transformed in each run, a slice at a time. With few tiles that is quicker than to fetch
  /// them, at four times the size, from memory.
  bool transforms_late = false;
  int64_t cell = 1;       ///< Winograd's transforms work on cells of this side. See `cell_side`.
  bool in_lanes = false;  ///< Narrow groups lie side by side in a vector, as the channels of a depthwise layer do.
  bool in_pairs = false;  ///< The direct product is in bfloat16.
  double cycles = 0;
};
std::vector<Algorithm> algorithms_by_cost(const Problem& problem, const Machine& machine);
Launch prepare_convolution(const Problem& problem, Workshop& workshop, const Algorithm& algorithm);

/// With the input channels that share an element, in bfloat16 or in integers, counted as one.
Geometry direct_geometry(const Problem& problem, const Routines& simd, bool in_pairs);
Launch prepare_direct(const Problem& problem, Workshop& workshop, bool in_pairs);
double direct_cycles(const Geometry& geometry, const Routines& simd, int speed = 1);

bool suits_lanes(const Geometry& geometry, const Routines& simd);
Launch prepare_in_lanes(const Problem& problem, Workshop& workshop);
double cycles_in_lanes(const Geometry& geometry, const Routines& simd);

/// The ways in which Winograd's method can do it.
std::vector<Algorithm> winograd_algorithms(const Geometry& geometry, const Routines& simd, bool has_fixed_filters);
Launch prepare_winograd(const Problem& problem, Workshop& workshop, const Algorithm& algorithm);

/// With fewer input channels, a convolution is direct and reads them in whatever layout they have.
inline constexpr int64_t kManyChannels = 16;

/// Whether `problem` is a float32 `ops::Conv` that reads at least one input element.
bool is_f32_convolution(const Problem& problem);
/// Whether `problem` is such an `ops::IntegerConv`, from U8 to U8 or float32.
bool is_u8_convolution(const Problem& problem);
/// Packed filters, and channels-last images.
Format convolution_format(const Problem& problem, int index);

/// Weights arrive from memory while the multiplies run, so the slower of the two sets the time.
inline double overlapped_cycles(double multiply_cycles, double weights) {
  constexpr double kCyclesToStreamFloat = 0.7;
  return std::max(multiply_cycles, weights * kCyclesToStreamFloat) + weights * kCyclesToStreamFloat / 8;
}

}  // namespace convlite::cpu
