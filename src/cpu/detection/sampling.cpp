// Grid sampling and RoI align. Each output pixel is a weighted sum of input pixels, vectorised over the channels.
#include <cmath>

#include "cpu/detection/kernels.hpp"
#include "cpu/machine.hpp"
#include "ops/regions.hpp"

namespace convlite::cpu {
namespace {

using ops::GridSample;
using ops::RoiAlign;

/// The taps along one axis, with positions for offsets. Positions that rise get one tap each.
class AxisTaps {
 public:
  static constexpr int64_t kCapacity = 2 * RoiAlign::kMostSamples;

  void add(double position, double weight) {
    const auto at = int64_t(position);
    for (int64_t i = std::max<int64_t>(count_ - 2, 0); i < count_; ++i) {
      if (taps_[i].offset == at) return void(taps_[i].weight += float(weight));
    }
    taps_[count_++] = {at, float(weight)};
  }
  std::span<const Tap> all() const { return {taps_.data(), size_t(count_)}; }

 private:
  std::array<Tap, kCapacity> taps_;
  int64_t count_ = 0;
};

/// What an output pixel reads. Without taps it is zero.
struct Footprint {
  int64_t picture = 0;
  AxisTaps rows;
  AxisTaps columns;
};

void add_grid_taps(const GridSample& op, double coordinate, int64_t size, AxisTaps& taps) {
  const auto last = double(size - 1);
  const double margin = op.align_corners ? 0 : 0.5;
  const double extent = last + 2 * margin;
  const double x = (coordinate + 1) / 2 * extent - margin;
  const auto folded = [&](double at) {
    if (op.padding == GridSample::Padding::Zeros || (at >= 0 && at <= last)) return at;
    const bool reflects = op.padding == GridSample::Padding::Reflection && extent > 0;
    return std::clamp(reflects ? std::abs(std::remainder(at + margin, 2 * extent)) - margin : at, 0.0, last);
  };
  const auto add = [&](double at, double weight) {
    if (at >= 0 && at <= last) taps.add(at, weight);
  };
  if (!std::isfinite(x)) return;
  if (op.mode == GridSample::Mode::Nearest) return add(std::rint(folded(x)), 1);
  const double below = std::floor(x);
  const double t = x - below;
  const double u = 1 - t;
  const bool cubic = op.mode == GridSample::Mode::Cubic;
  if (cubic) add(folded(below - 1), -0.75 * t * u * u);
  add(folded(below), cubic ? (1.25 * t - 2.25) * t * t + 1 : u);
  add(folded(below + 1), cubic ? (1.25 * u - 2.25) * u * u + 1 : t);
  if (cubic) add(folded(below + 2), -0.75 * u * t * t);
}

/// `sides` points at a box's low side on this axis, and the high side is two further.
void add_bin_taps(const RoiAlign& op, const float* sides, int64_t bin, int64_t bins, int64_t size, AxisTaps& taps) {
  const double length = (double(sides[2]) - sides[0]) * op.scale;
  if (!std::isfinite(length)) return;
  const double width = (op.half_pixel ? length : std::max(length, 1.0)) / double(bins);
  const double centre = double(sides[0]) * op.scale - (op.half_pixel ? 0.5 : 0) + (double(bin) + 0.5) * width;
  const double samples =
      op.samples > 0 ? double(op.samples) : std::min<double>(std::ceil(float(width)), RoiAlign::kMostSamples);
  for (int i = 0; i < samples; ++i) {
    const double x = centre + ((i + 0.5) / samples - 0.5) * std::abs(width);
    if (x < -1 || x > double(size)) continue;
    const double inside = std::clamp(x, 0.0, double(size - 1));
    const double below = std::floor(inside);
    taps.add(below, (below + 1 - inside) / samples);
    if (inside > below) taps.add(below + 1, (inside - below) / samples);
  }
}

/// `locate(call, pixel, footprint)` gives each output pixel at most `most_taps` along each axis.
template <class Locate>
Launch launch_sampling(const Problem& problem, const Workshop& workshop, int64_t most_taps, Locate locate) {
  const Machine& machine = machine_of(workshop);
  const Operand& in = problem.input(0);
  const Operand& out = problem.output();
  size_t bytes = 0;
  const Scratch<Tap> products(bytes, most_taps * most_taps, machine.team.size());
  const auto run = [=, in_pitch = in.pixel_pitch(), out_pitch = out.pixel_pitch()](const Call& call) {
    const int64_t channels = out.shape[1];
    machine.team.for_ranges(out.shape.count() / channels, 100 + channels, [&](int64_t begin, int64_t end, int seat) {
      Tap* taps = products.in(call, seat);
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        Footprint footprint;
        locate(call, pixel, footprint);
        std::array<int64_t, 2> range{};
        for (const Tap& y : footprint.rows.all()) {
          const int64_t row = (footprint.picture * in.shape[2] + y.offset) * in.shape[3];
          for (const Tap& x : footprint.columns.all())
            taps[range[1]++] = {(row + x.offset) * in_pitch, y.weight * x.weight};
        }
        machine.simd.blend(Fold::Sum, call.input<float>(0), {taps, range.data()},
                           {call.output<float>() + pixel * out_pitch}, {1, channels});
      }
    });
  };
  return {run, bytes};
}

Launch prepare_grid_sample(const Problem& problem, Workshop& workshop) {
  const GridSample op = *problem.op.as<GridSample>();
  const Shape in = problem.input(0).shape;
  const int64_t points = problem.output().shape.sub(2, 4).count();
  return launch_sampling(problem, workshop, 4, [=](const Call& call, int64_t pixel, Footprint& footprint) {
    const float* point = call.input<float>(GridSample::kGrid) + 2 * pixel;
    footprint.picture = pixel / points;
    add_grid_taps(op, point[0], in[3], footprint.columns);
    add_grid_taps(op, point[1], in[2], footprint.rows);
  });
}

Launch prepare_roi_align(const Problem& problem, Workshop& workshop) {
  const RoiAlign op = *problem.op.as<RoiAlign>();
  const Shape in = problem.input(0).shape;
  const int64_t most_taps = std::min(op.samples > 0 ? 2 * op.samples : AxisTaps::kCapacity, std::max(in[2], in[3]));
  return launch_sampling(problem, workshop, most_taps, [=](const Call& call, int64_t pixel, Footprint& footprint) {
    const int64_t number = pixel / (op.height * op.width);
    const float* box = call.input<float>(RoiAlign::kBoxes) + 4 * number;
    footprint.picture = call.input<int64_t>(RoiAlign::kPictures)[number];
    if (footprint.picture < 0 || footprint.picture >= in[0]) return;
    add_bin_taps(op, box, pixel % op.width, op.width, in[3], footprint.columns);
    add_bin_taps(op, box + 1, pixel / op.width % op.height, op.height, in[2], footprint.rows);
  });
}

Format format(const Problem& /*problem*/, int index) { return {index > 0 ? Format::RowMajor : Format::ChannelsLast}; }

}  // namespace

const Kernel kGridSampleKernel{
    .name = "grid sample",
    .accepts =
        [](const Problem& problem) { return problem.op.as<GridSample>() != nullptr && is_f32(problem.output()); },
    .format = format,
    .prepare = prepare_grid_sample,
};

const Kernel kRoiAlignKernel{
    .name = "roi align",
    .accepts =
        [](const Problem& problem) {
          const auto* op = problem.op.as<RoiAlign>();
          return op != nullptr && !op->maximum && is_f32(problem.output());
        },
    .format = format,
    .prepare = prepare_roi_align,
};

}  // namespace convlite::cpu
