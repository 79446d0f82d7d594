#include "cuda/conv/requantisation.hpp"

#include <algorithm>
#include <numeric>

namespace convlite::cuda {
namespace {

bool saturation_applies(const ops::Function& function, const ops::Quantisation& grid) {
  using Kind = ops::Function::Kind;
  if (function.kind == Kind::Relu) return grid.zero_point == grid.lowest();
  if (function.kind != Kind::Clip) return function.is_identity();
  return grid.quantise(function.alpha) == grid.lowest() && grid.quantise(function.beta) == grid.highest();
}

BorderClasses classes_of(const ops::WindowAxis& axis, int input, int outputs) {
  int first = 0;
  while (first < outputs - 1 && axis.source(first, 0) < 0) ++first;
  int last = outputs - 1;
  while (last > first && axis.source(last, axis.size - 1) >= input) --last;
  return {first, last, outputs - (last - first)};
}

/// [filter][tap]: the weights summed over their channels.
std::vector<int> tap_sums(const Tensor& weight) {
  const Shape& strides = weight.strides;
  std::vector<int> sums;
  for (int64_t filter = 0; filter < weight.shape[0]; ++filter) {
    for (int64_t y = 0; y < weight.shape[2]; ++y) {
      for (int64_t x = 0; x < weight.shape[3]; ++x) {
        const int8_t* first = weight.as<int8_t>() + filter * strides[0] + y * strides[2] + x * strides[3];
        int& sum = sums.emplace_back();
        for (int64_t channel = 0; channel < weight.shape[1]; ++channel) sum += first[channel * strides[1]];
      }
    }
  }
  return sums;
}

Tensor zeros(const TensorType& type) {
  Tensor tensor = Tensor::empty(type);
  std::fill_n(tensor.as<char>(), tensor.extent().end, 0);
  return tensor;
}

Tensor make_lines(const Problem& problem, const ConvShape& shape, const Requantisation& requantisation,
                  const std::vector<int>& sums, int padded_filters) {
  const Tensor& scales = problem.input(ops::kScale).constant;
  const Tensor& biases = problem.input(ops::kBias).constant;
  const std::optional<ops::Quantisation>& first_grid = shape.integer->before_residual;
  const double step = !requantisation.is_linear ? 1 : first_grid ? first_grid->scale : requantisation.result.scale;
  const double zero = requantisation.has_zero_in_bias && !first_grid ? requantisation.result.zero : 0;
  Tensor lines = zeros({DType::F32, {2 * int64_t(padded_filters)}});
  for (int64_t filter = 0; filter < scales.shape[0]; ++filter) {
    const double scale = scales.real(Shape{filter});
    double bias = biases ? biases.real(Shape{filter}) : 0;
    if (!sums.empty()) {
      const auto first = sums.begin() + filter * shape.taps();
      bias -= scale * shape.integer->input_zero * std::accumulate(first, first + shape.taps(), 0);
    }
    float* line = lines.as<float>() + filter / 8 * 16 + filter % 8;
    line[0] = float(scale / step);
    line[8] = float(bias / step + zero);
  }
  return lines;
}

Tensor make_borders(const Coefficients& c, const ConvShape& shape, const std::vector<int>& sums) {
  const ops::Window& window = shape.conv.window;
  const auto is_outside = [](const BorderClasses& classes, int index, const ops::WindowAxis& axis, int tap, int input) {
    const int output = index <= classes.first_inner ? index : classes.last_inner + index - classes.first_inner;
    return axis.source(output, tap) < 0 || axis.source(output, tap) >= input;
  };
  Tensor borders = zeros({DType::I32, {int64_t(c.rows.count) * c.columns.count, c.padded_filters}});
  for (int index = 0; index < borders.shape[0]; ++index) {
    int* line = borders.as<int>() + int64_t(index) * c.padded_filters;
    for (int tap = 0; tap < shape.taps(); ++tap) {
      if (!is_outside(c.rows, index / c.columns.count, window.y, tap / int(window.x.size), shape.height) &&
          !is_outside(c.columns, index % c.columns.count, window.x, tap % int(window.x.size), shape.width))
        continue;
      for (size_t i = tap; i < sums.size(); i += shape.taps())
        line[i / shape.taps()] += shape.integer->input_zero * sums[i];
    }
  }
  return borders;
}

}  // namespace

Requantisation::Requantisation(const ops::IntegerConv& conv, bool may_fold)
    : functions{conv.epilogue.activation, conv.epilogue.after_residual} {
  if (conv.before_residual) before_residual = ByteGrid(*conv.before_residual);
  if (conv.residual) residual = ByteGrid(*conv.residual);
  if (!conv.result) return;
  result = ByteGrid(*conv.result);
  const bool first_is_last = !conv.residual && !conv.before_residual && functions[1].is_identity();
  is_linear = may_fold && (first_is_last || functions[0].is_identity()) &&
              saturation_applies(functions[first_is_last ? 0 : 1], *conv.result);
  if (!is_linear) return;
  residual.scale /= result.scale;
  before_residual.scale /= result.scale;
  before_residual.inverse = 1;
  has_zero_in_bias = conv.result->zero_point % 2 == 0;
  offset_before_residual = has_zero_in_bias ? result.zero : 0;
}

Coefficients::Coefficients(const Problem& problem, const Requantisation& requantisation, bool pads_with_zeros,
                           Workshop& workshop) {
  const ConvShape shape = *ConvShape::of(problem);
  const bool has_zero = shape.integer->input_zero != 0;
  const bool corrects = has_zero && pads_with_zeros && shape.reaches_padding();
  padded_filters = round_up(shape.groups * shape.filters, 8) + kWidestTile;
  if (corrects) {
    rows = classes_of(shape.conv.window.y, shape.height, shape.out_height);
    columns = classes_of(shape.conv.window.x, shape.width, shape.out_width);
  }
  const Tensor& weight = problem.input(ops::kWeight).constant;
  const std::vector<Tensor> tables = workshop.constants.derive(
      text("coefficients", *shape.integer, corrects ? Shape{shape.height, shape.width} : Shape{}),
      {weight, problem.input(ops::kScale).constant, problem.input(ops::kBias).constant}, [&] {
        const std::vector<int> sums = has_zero ? tap_sums(weight) : std::vector<int>();
        std::vector<Tensor> made{make_lines(problem, shape, requantisation, sums, padded_filters)};
        if (corrects) made.push_back(make_borders(*this, shape, sums));
        return made;
      });
  lines = workshop.upload(tables[0]).as<float>();
  if (corrects) borders = workshop.upload(tables[1]).as<int>();
}

}  // namespace convlite::cuda
