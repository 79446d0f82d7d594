#include "integer_case.hpp"

#include <cmath>

namespace convlite::test {
namespace {

double nearest_power_of_two(double x) { return std::exp2(std::round(std::log2(x))); }

ops::IntegerConv operator_of(const IntegerConvSpec& spec) {
  ops::IntegerConv conv{spec.window,          spec.groups,   spec.input_zero, spec.epilogue,
                        spec.before_residual, spec.residual, spec.result};
  for (std::optional<ops::Quantisation>* grid : {&conv.before_residual, &conv.residual, &conv.result}) {
    if (*grid && spec.exact) (*grid)->scale = float(nearest_power_of_two((*grid)->scale));
  }
  return conv;
}

Values build_conv(Maker& make, const IntegerConvSpec& spec) {
  const ops::Window& window = spec.window;
  const Shape& x = spec.input;
  const Shape weight{spec.filters, x[1] / spec.groups, window.y.size, window.x.size};
  const Shape result{x[0], spec.filters, window.y.output_size(x[2]), window.x.output_size(x[3])};

  constexpr double kTypicalProduct = 74 * 90;
  const double unit = 1.5 / (kTypicalProduct * std::sqrt(double(weight.sub(1, 4).count())));
  const Tensor scale = make.random({DType::F32, {spec.filters}}, unit / 2, 1.5 * unit);
  const Tensor bias = make.random({DType::F32, {spec.filters}}, -1, 1);
  for (int64_t i = 0; spec.exact && i < spec.filters; ++i) {
    scale.set_real(i, nearest_power_of_two(scale.real(i)));
    bias.set_real(i, std::round(bias.real(i) * 64) / 64);
  }

  Graph& graph = make.graph;
  const Value y =
      graph.add(operator_of(spec),
                {make.input(make.random_bytes({spec.input_type, x}), spec.memory),
                 graph.add_constant(make.random_bytes({DType::I8, weight})),
                 spec.has_bias ? graph.add_constant(bias) : Value{}, graph.add_constant(scale),
                 spec.residual ? make.input(make.random_bytes({spec.residual->dtype, result}), spec.memory) : Value{}});
  return {spec.memory == Memory::ChannelsLast ? build::transpose(graph, y, {0, 2, 3, 1}) : y};
}

}  // namespace

Case integer_conv_case(const std::string& name, const IntegerConvSpec& spec) {
  const double step = spec.result ? 1 : spec.before_residual ? spec.before_residual->scale : 0;
  return {.name = name,
          .build = [spec](Maker& make) { return build_conv(make, spec); },
          .reduction = spec.exact ? 0 : 1,
          .in_integers = true,
          .ties = {spec.exact ? 0 : step}};
}

}  // namespace convlite::test
