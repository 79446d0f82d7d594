// Grid sampling and RoI align. Each output pixel is a weighted sum of input pixels, vectorised over the channels.
#include <cmath>

#include "cpu/kernels.hpp"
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

double unnormalised(const GridSample& op, double coordinate, int64_t size) {
  return op.align_corners ? (coordinate + 1) / 2 * double(size - 1) : (coordinate + 1) / 2 * double(size) - 0.5;
}

void add_grid_taps(const GridSample& op, double x, int64_t size, AxisTaps& taps) {
  const auto last = double(size - 1);
  const double margin = op.align_corners ? 0 : 0.5;
  const double extent = last + 2 * margin;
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

/// Writes the taps of every pair of a row and a column, and gives their end.
Tap* add_products(const Footprint& footprint, const Operand& in, int64_t pitch, Tap* taps) {
  for (const Tap& y : footprint.rows.all()) {
    const int64_t row = (footprint.picture * in.shape[2] + y.offset) * in.shape[3];
    for (const Tap& x : footprint.columns.all()) *taps++ = {(row + x.offset) * pitch, y.weight * x.weight};
  }
  return taps;
}

/// `locate(call, pixel, taps)` writes an output pixel's taps, of which there are `most_taps` at most, and gives their
/// end.
template <class Locate>
Launch launch_sampling(const Problem& problem, const Workshop& workshop, int64_t most_taps, Locate locate) {
  static constexpr int64_t kBatch = 32;
  const Machine& machine = machine_of(workshop);
  const Operand& out = problem.output();
  const int64_t batch = most_taps <= kBatch ? kBatch : 1;
  size_t bytes = 0;
  const Scratch<Tap> products(bytes, batch * most_taps, machine.team.size());
  const auto run = [=, pitch = out.pixel_pitch()](const Call& call) {
    const int64_t channels = out.shape[1];
    machine.team.for_ranges(out.shape.count() / channels, 40 + channels, [&](int64_t begin, int64_t end, int seat) {
      Tap* taps = products.in(call, seat);
      std::array<int64_t, kBatch + 1> starts{};
      for (int64_t first = begin; first < end; first += batch) {
        const int64_t count = std::min(batch, end - first);
        for (int64_t i = 0; i < count; ++i) starts[i + 1] = locate(call, first + i, taps + starts[i]) - taps;
        machine.simd.blend(Fold::Sum, call.input<float>(0), {taps, starts.data()},
                           {call.output<float>() + first * pitch, pitch}, {count, channels});
      }
    });
  };
  return {run, bytes};
}

/// The usual case, without a branch that depends on the point. Taps outside are written, and then overwritten.
Tap* add_bilinear_taps(double y, double x, int64_t top_row, const Operand& in, int64_t pitch, Tap* taps) {
  const int64_t height = in.shape[2];
  const int64_t width = in.shape[3];
  if (!(y >= -1 && y < double(height) && x >= -1 && x < double(width))) return taps;
  const int64_t top = int64_t(y + 1) - 1;
  const int64_t left = int64_t(x + 1) - 1;
  const std::array down{float(double(top) + 1 - y), float(y - double(top))};
  const std::array across{float(double(left) + 1 - x), float(x - double(left))};
  _Pragma("GCC unroll 4") for (int corner = 0; corner < 4; ++corner) {
    const int64_t row = top + corner / 2;
    const int64_t column = left + corner % 2;
    *taps = {((top_row + row) * width + column) * pitch, down[corner / 2] * across[corner % 2]};
    taps += int(uint64_t(row) < uint64_t(height)) & int(uint64_t(column) < uint64_t(width));
  }
  return taps;
}

Launch prepare_grid_sample(const Problem& problem, Workshop& workshop) {
  const GridSample op = *problem.op.as<GridSample>();
  const Operand& in = problem.input(0);
  const int64_t pitch = in.pixel_pitch();
  const int64_t points = problem.output().shape.sub(2, 4).count();
  const bool is_usual = op.mode == GridSample::Mode::Linear && op.padding == GridSample::Padding::Zeros;
  return launch_sampling(problem, workshop, 16, [=](const Call& call, int64_t pixel, Tap* taps) {
    const float* point = call.input<float>(GridSample::kGrid) + 2 * pixel;
    const double y = unnormalised(op, point[1], in.shape[2]);
    const double x = unnormalised(op, point[0], in.shape[3]);
    if (is_usual) return add_bilinear_taps(y, x, pixel / points * in.shape[2], in, pitch, taps);
    Footprint footprint;
    footprint.picture = pixel / points;
    add_grid_taps(op, x, in.shape[3], footprint.columns);
    add_grid_taps(op, y, in.shape[2], footprint.rows);
    return add_products(footprint, in, pitch, taps);
  });
}

Launch prepare_roi_align(const Problem& problem, Workshop& workshop) {
  const RoiAlign op = *problem.op.as<RoiAlign>();
  const Operand& in = problem.input(0);
  const int64_t pitch = in.pixel_pitch();
  const int64_t side =
      std::min(op.samples > 0 ? 2 * op.samples : AxisTaps::kCapacity, std::max(in.shape[2], in.shape[3]));
  return launch_sampling(problem, workshop, side * side, [=](const Call& call, int64_t pixel, Tap* taps) {
    const int64_t number = pixel / (op.height * op.width);
    const float* box = call.input<float>(RoiAlign::kBoxes) + 4 * number;
    Footprint footprint;
    footprint.picture = call.input<int64_t>(RoiAlign::kPictures)[number];
    if (footprint.picture < 0 || footprint.picture >= in.shape[0]) return taps;
    add_bin_taps(op, box, pixel % op.width, op.width, in.shape[3], footprint.columns);
    add_bin_taps(op, box + 1, pixel / op.width % op.height, op.height, in.shape[2], footprint.rows);
    return add_products(footprint, in, pitch, taps);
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
