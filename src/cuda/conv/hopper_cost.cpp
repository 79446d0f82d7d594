#include "cuda/conv/hopper_cost.hpp"

#include <cmath>

namespace convlite::cuda {
namespace {

// Microseconds, fitted to the timings that bench/sweep.cpp prints on an H100. The fit aims at the order of a layer's
// schedules, so a constant also carries what the model leaves out.
constexpr double kLaunch = 0.849;
constexpr double kStepPerColumn = 0.000275;  // A warpgroup's wgmma, where the tensor cores are the limit.
constexpr double kStepPixels = 0.013;        // Its reading of 64 pixels, where shared memory is.
constexpr double kFloatProducts = 3.36;      // A factor.
constexpr double kFloatSplit = 0.0635;       // A step.
constexpr double kTap = 0.0512;
constexpr double kStreamedTap = 0.0157;
constexpr double kBlock = 0.117;
constexpr double kTile = 0.442;
constexpr double kBand = 0.175;
constexpr double kSmoothActivation = 0.224;  // A band.
constexpr double kWideTileFactor = 0.659;    // Its epilogue is short of registers.
constexpr double kIssueShare = 0.167;        // The part of a warp's time in which it holds its scheduler.
constexpr double kPixelLatency = 0.472;
constexpr double kWeightLatency = 1.06;
constexpr double kPixelByte = 1.23e-05;
constexpr double kWeightByte = 4e-06;
constexpr double kMemoryByte = 3.01e-07;
constexpr double kExchange = 0.254;
constexpr double kExchangedPiece = 0.088;
constexpr double kExchangeRank = 0.0542;
constexpr double kLateStart = 0.468;  // Where there is no room to start beside the layer before.
constexpr double kLateWeightByte = 7.67e-06;
constexpr double kSharedMultiprocessor = 0.0502;
constexpr double kSharedExchange = 0.0379;
constexpr double kImbalance = 0.535;  // The chance that the blocks with one more tile share multiprocessors.
constexpr int kShortSumTaps = 18;

/// The largest of some overlapping times, and a little more where they are close.
template <class... Times>
double overlap(Times... times) {
  return std::sqrt(std::sqrt(((times * times * times * times) + ...)));
}

}  // namespace

double estimate_microseconds(const HopperSchedule& s, const ConvShape& shape, const Card& card) {
  const bool is_float = shape.dtype == DType::F32;
  const double warpgroups = s.warpgroups;
  const double blocks = s.blocks_per_rank;
  const double taps = std::min(s.blocks_per_rank * s.taps_per_block, shape.depth());
  const double steps_a_tap = ((shape.chunks() - 1.0) * kRowSteps + steps_run(shape, shape.channels)) / shape.chunks();
  const double streams = s.weights_stay ? 0 : 1;
  // Clusters do not fill every group of multiprocessors. A short float32 sum gains more from a wider split than it
  // loses where a few blocks then share one, if there is room for that.
  const int fewest_neighbours = ceil_div(s.clusters * s.split, card.multiprocessors);
  const bool is_confined =
      s.split > 2 && !(is_float && taps <= kShortSumTaps && s.fits(fewest_neighbours + 1, shape, card));
  const double neighbours =
      is_confined ? ceil_div(s.clusters * s.split, card.multiprocessors * 10 / 11) : fewest_neighbours;
  const double turns = ceil_div(s.tiles, s.clusters);
  const double tiles = turns > 1
                           ? std::lerp(double(ceil_div(s.tiles, card.multiprocessors)), neighbours * turns, kImbalance)
                           : neighbours;

  // One tile.
  const double step = std::max(s.columns * kStepPerColumn, kStepPixels + s.columns * kStepPerColumn / 2);
  const double multiply = warpgroups * taps * steps_a_tap * step * (is_float ? kFloatProducts : 1);
  const double issue =
      taps * (kTap + streams * kStreamedTap + (is_float ? steps_a_tap * kFloatSplit : 0)) + blocks * kBlock;
  const double load =
      blocks * s.block_rows * kRowBytes * kPixelByte + streams * taps * s.weight_stage_bytes * kWeightByte;
  const double pixel_waits = s.pixel_stages < blocks * turns
                                 ? blocks * kPixelLatency / std::max(s.pixel_stages - 1.0 / s.taps_per_block, 1.0)
                                 : 0;
  const double weight_waits =
      streams * std::max(taps - s.weight_stages / turns, 0.0) * kWeightLatency / std::max(s.weight_stages - 1, 1);
  const bool is_smooth = shape.conv.epilogue.activation.kind >= ops::Function::Kind::Sigmoid;
  const double finish = kTile + ceil_div(s.finished_bands(), 4 * s.warpgroups) *
                                    (kBand + (is_smooth ? kSmoothActivation : 0)) *
                                    (s.columns > 64 ? 1 + kWideTileFactor : 1);
  const double alone =
      overlap(multiply, issue, pixel_waits, weight_waits, load) + finish * (1 + (warpgroups - 1) * kIssueShare);

  const double elements =
      double(shape.images) * shape.height * shape.width * shape.channels * shape.groups +
      double(shape.pixels()) * (shape.groups * shape.filters * (shape.has_residual ? 2 : 1) + shape.side_channels);
  // A block's own time already holds its use of the multiprocessor, which counts again only where blocks share it.
  const double shared_tiles = neighbours > 1 ? tiles : 0;
  const double body = overlap(turns * alone, shared_tiles * multiply, shared_tiles * load,
                              shared_tiles * warpgroups * (finish + issue) * kIssueShare,
                              elements * shape.element_bytes() * kMemoryByte);

  const double exchange =
      s.split > 1 ? kExchange + s.split * (neighbours * s.finished_bands() * kExchangedPiece + kExchangeRank) : 0;
  const bool starts_late = !s.fits(2 * int(neighbours), shape, card);
  const double start =
      starts_late ? kLateStart + kLateWeightByte * s.weight_stages * s.weight_stage_bytes * neighbours : 0;
  const double sharing = neighbours > 1 ? kSharedMultiprocessor + (s.split > 1 ? kSharedExchange : 0) : 0;
  return kLaunch + body + exchange + start + sharing;
}

}  // namespace convlite::cuda
