#include "ops/regions.hpp"

#include <cmath>
#include <limits>

namespace convlite::ops {
namespace {

struct Tap {
  int64_t position;
  double weight;
};
using Taps = std::vector<Tap>;

void validate_image(const TensorType& image) {
  require(is_float(image.dtype) && image.shape.rank() == 4 && image.shape[2] > 0 && image.shape[3] > 0, "input is ",
          image, ", but must be floats of [N, C, H, W], with at least one pixel");
}

double cubic_weight(double distance) {
  constexpr double kA = -0.75;
  const double d = std::abs(distance);
  return d <= 1 ? ((kA + 2) * d - (kA + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * kA;
}

/// Brings a pixel coordinate into the image, unless the padding is zeros.
double padded(const GridSample& op, double x, int64_t size) {
  if (op.padding == GridSample::Padding::Zeros) return x;
  const double low = op.align_corners ? 0 : -0.5;
  const double span = double(size - 1) - 2 * low;
  if (op.padding == GridSample::Padding::Reflection && span > 0) x = low + std::abs(std::remainder(x - low, 2 * span));
  return std::clamp(x, 0.0, double(size - 1));
}

Taps grid_taps(const GridSample& op, double coordinate, int64_t size) {
  const double x =
      op.align_corners ? (coordinate + 1) / 2 * double(size - 1) : ((coordinate + 1) * double(size) - 1) / 2;
  Taps taps;
  const auto add = [&](double position, double weight) {
    if (position >= 0 && position < double(size)) taps.push_back({int64_t(position), weight});
  };
  if (!std::isfinite(x)) return taps;
  if (op.mode == GridSample::Mode::Nearest) {
    add(std::nearbyint(padded(op, x, size)), 1);
    return taps;
  }
  const bool cubic = op.mode == GridSample::Mode::Cubic;
  for (int step = cubic ? -1 : 0; step <= (cubic ? 2 : 1); ++step) {
    const double distance = x - std::floor(x) - step;
    add(padded(op, std::floor(x) + step, size), cubic ? cubic_weight(distance) : 1 - std::abs(distance));
  }
  return taps;
}

/// Two taps for each sample of bin number `bin` of `bins`, between a box's `low` and `high` sides.
Taps bin_taps(const RoiAlign& op, double low, double high, int64_t bin, int64_t bins, int64_t size) {
  const double start = low * op.scale - (op.half_pixel ? 0.5 : 0);
  const double length = (high - low) * op.scale;
  const double bin_size = (op.half_pixel ? length : std::max(length, 1.0)) / double(bins);
  Taps taps;
  if (!std::isfinite(length)) return taps;
  const double adaptive = std::clamp<double>(std::ceil(float(bin_size)), 0, RoiAlign::kMostSamples);
  const int64_t samples = op.samples > 0 ? op.samples : int64_t(adaptive);
  for (int64_t i = 0; i < samples; ++i) {
    const double x = start + (double(bin) + (double(i) + 0.5) / double(samples)) * bin_size;
    const double inside = x >= -1 && x <= double(size) ? 1 : 0;
    const double clamped = std::clamp(x, 0.0, double(size - 1));
    const auto first = int64_t(clamped);
    taps.push_back({first, inside * (1 - (clamped - double(first)))});
    taps.push_back({std::min(first + 1, size - 1), inside * (clamped - double(first))});
  }
  return taps;
}

double overlap(const Tensor& boxes, int64_t picture, int64_t a, int64_t b) {
  double area_a = 1;
  double area_b = 1;
  double shared = 1;
  for (const int64_t axis : {0, 1}) {
    const auto sides = [&](int64_t box) {
      return std::minmax({boxes.real({picture, box, axis}), boxes.real({picture, box, axis + 2})});
    };
    const auto [low_a, high_a] = sides(a);
    const auto [low_b, high_b] = sides(b);
    area_a *= high_a - low_a;
    area_b *= high_b - low_b;
    shared *= std::max(std::min(high_a, high_b) - std::max(low_a, low_b), 0.0);
  }
  return shared > 0 ? shared / (area_a + area_b - shared) : 0;
}

}  // namespace

Types GridSample::infer(InputTypes in) {
  validate_image(in[kImage]);
  const Shape& x = in[kImage].shape;
  const Shape& grid = in[kGrid].shape;
  require(in[kGrid] == TensorType{DType::F32, {x[0], grid[1], grid[2], 2}}, "grid is ", in[kGrid], ", not float32[",
          x[0], ",height,width,2]");
  return {{in[kImage].dtype, {x[0], x[1], grid[1], grid[2]}}};
}

void GridSample::reference(const Tensors& in, const Tensors& out) const {
  const Tensor& image = in[kImage];
  for_each_index(out[0].shape, [&](const Shape& at) {
    const Taps columns = grid_taps(*this, in[kGrid].real({at[0], at[2], at[3], 0}), image.shape[3]);
    double sum = 0;
    for (const Tap& y : grid_taps(*this, in[kGrid].real({at[0], at[2], at[3], 1}), image.shape[2])) {
      for (const Tap& x : columns) sum += y.weight * x.weight * image.real({at[0], at[1], y.position, x.position});
    }
    out[0].set_real(at, sum);
  });
}

Types RoiAlign::infer(InputTypes in) const {
  validate_image(in[kImage]);
  const int64_t count = in[kBoxes].shape[0];
  require(in[kBoxes] == TensorType{DType::F32, {count, 4}} && in[kPictures] == TensorType{DType::I64, {count}},
          "boxes ", in[kBoxes], " and batch indices ", in[kPictures], " must be float32[R,4] and int64[R]");
  require(height > 0 && width > 0, "the output size ", height, "x", width, " must be positive");
  require(samples >= 0 && samples <= kMostSamples, "the sampling ratio ", samples, " must be from 0 to ", kMostSamples);
  return {{in[kImage].dtype, {count, in[kImage].shape[1], height, width}}};
}

void RoiAlign::reference(const Tensors& in, const Tensors& out) const {
  const Tensor& image = in[kImage];
  for_each_index(out[0].shape, [&](const Shape& at) {
    const auto side = [&](int64_t index) { return in[kBoxes].real({at[0], index}); };
    const int64_t picture = in[kPictures].integer(Shape{at[0]});
    const Taps rows = bin_taps(*this, side(1), side(3), at[2], height, image.shape[2]);
    const Taps columns = bin_taps(*this, side(0), side(2), at[3], width, image.shape[3]);
    if (picture < 0 || picture >= image.shape[0] || rows.empty() || columns.empty()) return out[0].set_real(at, 0);
    double sum = 0;
    double largest = -std::numeric_limits<double>::infinity();
    for (const Tap& y : rows) {
      for (const Tap& x : columns) {
        const double corner = y.weight * x.weight * image.real({picture, at[1], y.position, x.position});
        sum += corner;
        largest = std::max(largest, corner);
      }
    }
    out[0].set_real(at, maximum ? largest : 4 * sum / double(rows.size() * columns.size()));
  });
}

Types NonMaxSuppression::infer(InputTypes in) const {
  const Shape& scores = in[kScores].shape;
  require(in[kScores].dtype == DType::F32 && scores.rank() == 3 &&
              in[kBoxes] == TensorType{DType::F32, {scores[0], scores[2], 4}},
          "boxes ", in[kBoxes], " and scores ", in[kScores], " must be float32[B,N,4] and float32[B,C,N]");
  require(most >= 0 && most <= scores[2], "cannot keep ", most, " of ", scores[2], " boxes");
  return {{DType::I64, scores.with(2, most)}};
}

void NonMaxSuppression::reference(const Tensors& in, const Tensors& out) const {
  for_each_index(out[0].shape.with(2, 1), [&](const Shape& line) {
    const auto score = [&](int64_t box) { return in[kScores].real(line.with(2, box)); };
    std::vector<int64_t> left;
    for (int64_t box = 0; box < in[kScores].shape[2]; ++box) {
      if (score(box) > score_threshold) left.push_back(box);
    }
    for (int64_t i = 0; i < most; ++i) {
      const int64_t best = left.empty() ? -1 : *std::ranges::max_element(left, {}, score);
      out[0].set_integer(line.with(2, i), best);
      std::erase_if(left, [&](int64_t box) {
        return box == best || float(overlap(in[kBoxes], line[0], best, box)) > iou_threshold;
      });
    }
  });
}

}  // namespace convlite::ops
