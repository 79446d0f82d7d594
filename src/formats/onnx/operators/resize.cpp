// Resize and Upsample. Every mode becomes a table of taps for each axis that changes.
#include <cmath>

#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {
namespace {

enum class Mode : uint8_t { Nearest, Linear, Cubic };
enum class Coordinates : uint8_t { HalfPixel, Symmetric, Pytorch, AlignCorners, Asymmetric, TfNearest, Crop };
/// Before opset 11, enlarging rounds down and shrinking rounds up.
enum class Rounding : uint8_t { PreferFloor, PreferCeil, Floor, Ceil, Legacy };
enum class Aspect : uint8_t { Stretch, NotLarger, NotSmaller };

struct Method {
  Mode mode = Mode::Nearest;
  Coordinates coordinates = Coordinates::Asymmetric;
  Rounding rounding = Rounding::Legacy;
  Aspect aspect = Aspect::Stretch;
  double cubic_a = -0.75;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation = 0;
};

struct Axis {
  int number = 0;
  int64_t input = 0;
  int64_t output = 0;
  double scale = 1;
  double crop_start = 0;
  double crop_end = 1;
};

/// The input coordinate of output position `index`.
double source_of(const Method& method, const Axis& axis, int64_t index) {
  const auto x = double(index);
  const auto last = double(axis.input - 1);
  const double centred = (x + 0.5) / axis.scale - 0.5;
  switch (method.coordinates) {
    case Coordinates::HalfPixel:
      return centred;
    case Coordinates::Symmetric:
      return centred + (double(axis.input) - double(axis.output) / axis.scale) / 2;
    case Coordinates::Pytorch:
      return axis.output > 1 ? centred : 0;
    case Coordinates::AlignCorners:
      return axis.output > 1 ? x * last / double(axis.output - 1) : 0;
    case Coordinates::Asymmetric:
      return x / axis.scale;
    case Coordinates::TfNearest:
      return centred + 0.5;
    case Coordinates::Crop:
      break;
  }
  const double along = axis.output > 1 ? x / double(axis.output - 1) : 0.5;
  return (axis.crop_start + along * (axis.crop_end - axis.crop_start)) * last;
}

double nearest(Rounding rounding, double scale, double coordinate) {
  const double x = float(coordinate);  // Scales are float32, so what is meant as a tie is only that exact.
  if (rounding == Rounding::PreferFloor) return std::ceil(x - 0.5);
  if (rounding == Rounding::PreferCeil) return std::floor(x + 0.5);
  return rounding == Rounding::Ceil || (rounding == Rounding::Legacy && scale < 1) ? std::ceil(x) : std::floor(x);
}

double filter(const Method& method, double distance) {
  const double d = std::abs(distance);
  const double a = method.cubic_a;
  if (method.mode == Mode::Linear) return std::max(1 - d, 0.0);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
}

build::ResampleAxis table_of(const Method& method, const Axis& axis) {
  const double squeeze = method.antialias ? std::min(axis.scale, 1.0) : 1;
  const double reach = std::ceil((method.mode == Mode::Cubic ? 2 : 1) / squeeze);
  const double taps = method.mode == Mode::Nearest ? 1 : 2 * reach;
  if (taps * double(axis.output) > build::kMostTableEntries) {
    fail(ErrorCode::Unsupported, "resizing ", axis.input, " to ", axis.output, " needs more than ",
         build::kMostTableEntries, " taps");
  }
  build::ResampleAxis table{int64_t(taps), {}, {}};
  const auto last = double(axis.input - 1);
  for (int64_t index = 0; index < axis.output; ++index) {
    const double x = source_of(method, axis, index);
    const double first =
        method.mode == Mode::Nearest ? nearest(method.rounding, axis.scale, x) : std::floor(x) - reach + 1;
    double sum = 0;
    for (int64_t tap = 0; tap < table.taps; ++tap) {
      const double position = first + double(tap);
      const bool excluded = method.exclude_outside && (position < 0 || position > last);
      table.positions.push_back(int64_t(std::clamp(position, 0.0, last)));
      sum += table.weights.emplace_back(method.mode == Mode::Nearest ? 1
                                        : excluded                   ? 0
                                                                     : filter(method, (position - x) * squeeze));
    }
    for (double& weight : std::span(table.weights).last(table.taps)) weight = sum != 0 ? weight / sum : 0;
  }
  return table;
}

/// Resamples two axes, in rising order, as the last two of four.
Expr resample_pair(const Method& method, Expr x, const Axis& rows, const Axis& columns) {
  const auto table = [&](const Axis& axis) {
    return axis.scale == 1 && method.coordinates != Coordinates::Crop
               ? build::ResampleAxis::nearest(axis.input, axis.input)
               : table_of(method, axis);
  };
  const Expr moved = x.move_axis(columns.number, -1).move_axis(rows.number, -2);
  const Expr pictures = x.rank() == 4 ? moved : moved.merge(0, x.rank() - 2).unsqueeze(0);
  const Expr y(x.graph(), resample(x.graph(), pictures.value(), table(rows), table(columns)));
  const Shape shape = moved.shape().with(x.rank() - 2, rows.output).with(x.rank() - 1, columns.output);
  return y.reshape(shape).move_axis(-2, rows.number).move_axis(-1, columns.number);
}

Expr interpolate(const Method& method, Expr x, std::vector<Axis> axes) {
  if (x.rank() == 1) return interpolate(method, x.unsqueeze(1), axes).flatten();
  std::ranges::sort(axes, {}, &Axis::number);
  for (; axes.size() >= 2; axes.resize(axes.size() - 2))
    x = resample_pair(method, x, axes[axes.size() - 2], axes.back());
  if (axes.empty()) return x;
  const int other = axes[0].number == x.rank() - 1 ? x.rank() - 2 : x.rank() - 1;
  const Axis unchanged{other, x.size(other), x.size(other)};
  return other < axes[0].number ? resample_pair(method, x, unchanged, axes[0])
                                : resample_pair(method, x, axes[0], unchanged);
}

Expr extrapolate(const Method& method, Expr y, const Axis& axis) {
  Integers inside;
  for (int64_t index = 0; index < axis.output; ++index) {
    const auto x = float(source_of(method, axis, index));
    inside.push_back(x >= 0 && x <= float(axis.input - 1) ? 1 : 0);
  }
  if (std::ranges::count(inside, 0) == 0) return y;
  return select(build::integers(y.graph(), inside).cast(DType::Bool).along(axis.number, y.rank()), y,
                method.extrapolation);
}

Expr resize_axes(const Method& method, Expr x, std::vector<Axis> axes) {
  Shape shape = x.shape();
  for (const Axis& axis : axes) shape[axis.number] = axis.output;
  if (shape.count() == 0) return x.flatten().slice(0, 0, 0).reshape(shape);
  require(x.count() > 0, "cannot resize the empty input ", x.shape());
  std::erase_if(axes, [](const Axis& axis) { return axis.scale == 1 && axis.crop_start == 0 && axis.crop_end == 1; });
  if (axes.empty()) return x;

  Expr y = x;
  if (is_float(x.dtype())) {
    y = interpolate(method, x, axes);
  } else if (method.mode == Mode::Nearest) {
    for (const Axis& axis : axes) y = y.take(axis.number, build::integers(x.graph(), table_of(method, axis).positions));
  } else {
    y = interpolate(method, x.cast(DType::F32), axes).apply(Function::Round).cast(x.dtype());
  }
  if (method.coordinates != Coordinates::Crop) return y;
  for (const Axis& axis : axes) y = extrapolate(method, y, axis);
  return y;
}

std::vector<Axis> by_scales(Expr x, const Shape& numbers, const std::vector<double>& scales) {
  require(int(scales.size()) == numbers.rank(), "there are ", scales.size(), " scales for ", numbers.rank(), " axes");
  std::vector<Axis> axes;
  for (int i = 0; i < numbers.rank(); ++i) {
    const int64_t input = x.size(numbers[i]);
    const double output = scales[i] == 1 ? double(input) : std::floor(float(double(input) * scales[i]));
    require(scales[i] > 0 && output < 0x1p62, "scale ", scales[i], " must be positive and finite");
    axes.push_back({int(numbers[i]), input, bounded(int64_t(output)), scales[i]});
  }
  return axes;
}

std::vector<Axis> by_sizes(Expr x, const Shape& numbers, const Integers& sizes, Aspect aspect) {
  require(int(sizes.size()) == numbers.rank(), "there are ", sizes.size(), " sizes for ", numbers.rank(), " axes");
  std::vector<Axis> axes;
  for (int i = 0; i < numbers.rank(); ++i) {
    const int64_t input = x.size(numbers[i]);
    axes.push_back({int(numbers[i]), input, bounded(sizes[i]), double(sizes[i]) / double(std::max<int64_t>(input, 1))});
  }
  if (aspect == Aspect::Stretch) return axes;
  const auto [smallest, largest] = std::ranges::minmax(axes, {}, &Axis::scale);
  for (Axis& axis : axes) {
    axis.scale = aspect == Aspect::NotLarger ? smallest.scale : largest.scale;
    axis.output = bounded(std::llround(axis.scale * double(axis.input)));
  }
  return axes;
}

Formula upsample(NodeSpec& node) {
  const Method method{node.choice("mode", {"nearest", "linear", "bilinear"}) == 0 ? Mode::Nearest : Mode::Linear};
  return [=, listed = node.reals("scales")](const Operands& in) {
    return resize_axes(method, in[0], by_scales(in[0], axes_from(0, in[0].rank()), in[1] ? in[1].reals() : listed));
  };
}

Formula resize(NodeSpec& node) {
  if (node.opset < 11) return upsample(node);
  const Method method{
      Mode(node.choice("mode", {"nearest", "linear", "cubic"})),
      Coordinates(node.choice("coordinate_transformation_mode",
                              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                               "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      Rounding(node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      Aspect(node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
      node.real("cubic_coeff_a", -0.75),
      node.flag("antialias"),
      node.flag("exclude_outside"),
      node.real("extrapolation_value", 0)};
  return [=, listed = node.integers("axes")](const Operands& in) {
    const Expr x = in[0];
    const Shape numbers = listed.empty() ? axes_from(0, x.rank()) : x.axes(listed);
    std::vector<Axis> axes = in[3] && in[3].count() > 0 ? by_sizes(x, numbers, in[3].integers(), method.aspect)
                                                        : by_scales(x, numbers, in[2].reals());
    if (method.coordinates == Coordinates::Crop) {
      const std::vector<double> roi = in[1].reals();
      require(roi.size() == 2 * axes.size(), "roi has ", roi.size(), " entries for ", axes.size(), " axes");
      require(std::ranges::all_of(roi, [](double side) { return std::isfinite(float(side)); }), "roi is not finite");
      for (size_t i = 0; i < axes.size(); ++i) {
        axes[i].crop_start = roi[i];
        axes[i].crop_end = roi[axes.size() + i];
      }
    }
    return resize_axes(method, x, axes);
  };
}

constexpr auto kRows = std::to_array<Row>({{"Resize", 4, resize}, {"Upsample", 2, upsample}});

}  // namespace

Rows resize_rows() { return kRows; }

}  // namespace convlite::onnx
