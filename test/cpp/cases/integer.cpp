// The 8-bit operators, one at a time.
#include <cmath>

#include "integer_case.hpp"
#include "ops/reduce.hpp"
#include "ops/spatial.hpp"

namespace convlite::test {
namespace {

using ops::Quantisation;
using ops::Window;
using Activation = ops::Function::Kind;
using Spec = IntegerConvSpec;

constexpr ops::Epilogue kRelu{{Activation::Relu}};
constexpr ops::Epilogue kReluLast{.after_residual = {Activation::Relu}};
constexpr ops::Epilogue kLeaky{{Activation::LeakyRelu, 0.125F}};

void add_shapes(Cases& cases) {
  const Window three = Window::square(3, 1, 1);
  const Window halving = Window::square(3, 2, 1);
  const Window lopsided{{3, 2, 1, 0, 2}, {2, 1, 3, 2, 1}};
  const auto add = [&](const std::string& name, Spec spec) {
    cases.push_back(integer_conv_case(name, spec));
    spec.exact = true;
    spec.memory = Memory::RowMajor;
    cases.push_back(integer_conv_case(name + "_exact_nchw", spec));
  };
  add("one_element", {{1, 1, 1, 1}, 1});
  add("only_padding", {{2, 8, 3, 0}, 16, Window::square(3, 1, 2)});
  add("pointwise_whole", {{1, 64, 8, 8}, 64});
  add("pointwise_under", {{1, 63, 7, 9}, 31});
  add("pointwise_over", {{1, 65, 5, 13}, 33, {}, 1, kReluLast, Spec::kResidual});
  add("pointwise_wide", {{2, 136, 9, 15}, 264, {}, 1, kLeaky, Spec::kResidual, Spec::kBeforeResidual});
  add("pointwise_deep", {{1, 1088, 5, 7}, 72});
  add("pointwise_many_tiles", {{2, 24, 61, 97}, 40, {}, 1, kRelu});
  add("pointwise_strided", {{2, 128, 13, 14}, 96, Window::square(1, 2)});
  add("dense_layer", {{3, 520, 1, 1}, 100});
  add("three_small", {{1, 16, 5, 7}, 24, three});
  add("three_deep", {{1, 256, 7, 7}, 80, three, 1, kReluLast, Spec::kResidual});
  add("three_batch", {{3, 72, 14, 13}, 48, three, 1, kLeaky});
  add("three_wide_picture", {{1, 32, 5, 150}, 32, three});
  add("three_unpadded", {{2, 42, 11, 12}, 48, Window::square(3)});
  add("three_strided", {{2, 64, 15, 18}, 80, halving});
  add("three_dilated", {{1, 24, 17, 15}, 40, Window::square(3, 1, 4, 4)});
  add("three_sparse", {{1, 8, 9, 200}, 16, Window::square(3, 40, 1)});
  add("lopsided", {{2, 19, 12, 13}, 21, lopsided});
  add("cropping", {{1, 16, 12, 12}, 16, {{3, 1, 1, -2, -1}, {3, 1, 1, -1, 2}}});
  add("overpadded", {{1, 16, 3, 4}, 16, Window::square(2, 1, 3)});
  add("stem_seven", {{2, 3, 45, 51}, 64, Window::square(7, 2, 3), 1, kRelu});
  add("stem_three", {{1, 3, 17, 150}, 32, halving});
  add("stem_twelve", {{1, 12, 9, 70}, 16, three});
  add("stem_odd", {{3, 1, 19, 17}, 75, lopsided});
  add("stem_patches", {{1, 3, 32, 48}, 40, Window::square(16, 16)});
  add("groups", {{2, 48, 9, 8}, 80, three, 2});
  add("small_groups", {{1, 32, 9, 8}, 32, halving, 8, kReluLast, Spec::kResidual});
  add("odd_groups", {{2, 9, 6, 7}, 15, lopsided, 3});
  add("depthwise", {{2, 40, 13, 15}, 40, three, 40, {{Activation::Clip, -0.25F, 2}}});
  add("depthwise_wide", {{1, 144, 5, 150}, 144, three, 144});
  add("depthwise_strided", {{1, 27, 17, 14}, 27, halving, 27, kReluLast, Spec::kResidual});
  add("depthwise_five", {{3, 96, 7, 9}, 96, Window::square(5, 1, 2), 96, kLeaky});
  add("depthwise_five_strided", {{1, 16, 11, 37}, 16, Window::square(5, 2, 2), 16});
  add("depthwise_dilated", {{1, 20, 11, 23}, 20, Window::square(3, 1, 3, 3), 20});
  add("depthwise_lopsided", {{1, 17, 12, 13}, 17, lopsided, 17});
  add("depthwise_overpadded", {{1, 8, 3, 4}, 8, Window::square(2, 1, 3), 8});
  add("depthwise_multiplier", {{1, 12, 8, 9}, 24, three, 12});
}

/// Every epilogue and type, on a dense and on a depthwise layer.
void add_epilogues(Cases& cases, const std::string& layer, const Spec& plain) {
  const auto add = [&](const std::string& name, const auto& change) {
    Spec spec = plain;
    change(spec);
    cases.push_back(integer_conv_case(text(layer, "_", name), spec));
  };
  for (int kind = 1; kind <= int(Activation::GeluTanh); ++kind) {
    const ops::Function function{Activation(kind), 0.2F, 0.6F};
    add(text("activation_", kind), [&](Spec& spec) { spec.epilogue = {function}; });
    add(text("activations_", kind), [&](Spec& spec) {
      spec.epilogue = {function, function};
      spec.residual = Spec::kResidual;
    });
  }
  add("steep_leak", [](Spec& spec) { spec.epilogue = {{Activation::LeakyRelu, 1.5F}}; });
  add("no_bias", [](Spec& spec) { spec.has_bias = false; });
  add("zero_points_lowest", [](Spec& spec) { spec.input_zero = spec.result->zero_point = 0; });
  add("zero_points_highest", [](Spec& spec) { spec.input_zero = spec.result->zero_point = 255; });
  add("far_past_the_grid", [](Spec& spec) { spec.result->scale = 1e-12F; });
  add("unaligned", [](Spec& spec) { spec.memory = Memory::Unaligned; });
  add("signed", [](Spec& spec) {
    spec.input_type = DType::I8;
    spec.input_zero = -3;
    spec.residual = Spec::kResidual.in(DType::I8);
    spec.before_residual = Spec::kBeforeResidual.in(DType::I8);
    spec.result = Spec::kResult.in(DType::I8);
  });
  add("float_result", [](Spec& spec) { spec.result.reset(); });
  add("float_result_of_all_steps", [](Spec& spec) {
    spec.epilogue = {{Activation::Silu}, {Activation::Relu}};
    spec.residual = Spec::kResidual;
    spec.before_residual = Spec::kBeforeResidual;
    spec.result.reset();
  });
}

void add_conversions(Cases& cases, DType dtype, const std::string& name, const Shape& shape, Memory memory) {
  // The scale is a power of two and the zero point odd, so ties are common and must be rounded before it is added.
  const Quantisation grid = Quantisation{DType::U8, 1.0F / 32, 99}.in(dtype);
  const std::string suffix = text("_", dtype, "_", name);
  const auto bytes = [=](Maker& make) { return make.input(make.random_bytes({dtype, shape}), memory); };
  const auto add_exact = [&](const std::string& op, const std::function<Value(Maker&)>& build) {
    cases.push_back({op + suffix, [=](Maker& make) -> Values { return {build(make)}; }, 0, false, true});
  };

  const auto quantise = [=](Maker& make) -> Values {
    const Tensor x = make.random({make.dtype, shape}, -6, 6);
    for (int i = 0; i < 8; ++i) x.set_real(i, (i - 3.5) / 32);
    x.set_real(8, INFINITY);
    x.set_real(9, -INFINITY);
    x.set_real(10, 6e4);
    const Value input = make.input(x, memory);
    return {make.graph.add(ops::Quantise{grid}, {input}),
            make.graph.add(ops::Quantise{{dtype, 0.0371F, grid.zero_point}}, {input})};
  };
  cases.push_back({"quantise" + suffix, quantise, 0});
  cases.push_back(
      {"dequantise" + suffix,
       [=](Maker& make) -> Values { return {make.graph.add(ops::Dequantise{grid, make.dtype}, {bytes(make)})}; }, 0});
  add_exact("lookup", [=](Maker& make) {
    return make.graph.add(ops::Lookup{}, {bytes(make), make.graph.add_constant(make.random_bytes({dtype, {256}}))});
  });
  add_exact("max_pool",
            [=](Maker& make) { return make.graph.add(ops::Pool{.window = Window::square(3, 2, 1)}, {bytes(make)}); });
  add_exact("nearest", [=](Maker& make) {
    return build::resample(make.graph, bytes(make), build::ResampleAxis::nearest(shape[2], 2 * shape[2]),
                           build::ResampleAxis::nearest(shape[3], shape[3] + 3));
  });
}

/// As floats and as bytes.
Case byte_means(const Shape& shape) {
  const auto build = [=](Maker& make) -> Values {
    const Value bytes = make.input(make.random_bytes({DType::U8, shape}), Memory::ChannelsLast);
    const auto mean = [&](float scale) {
      const Value reals = make.graph.add(ops::Dequantise{{DType::U8, scale, 99}}, {bytes});
      return build::reduce(make.graph, ops::Reduce::Kind::Mean, reals, {2, 3});
    };
    return {mean(0.125F), make.graph.add(ops::Quantise{{DType::U8, 1.0F / 64, 7}}, {mean(1.0F / 32)})};
  };
  return {text("means_of_", shape[1]), build, 1, true};
}

Cases make_cases() {
  Cases cases{byte_means({3, 1040, 7, 7}), byte_means({2, 21, 17, 29}), byte_means({1, 8, 1, 3})};
  add_shapes(cases);
  add_epilogues(cases, "dense", {{1, 64, 6, 7}, 88, Window::square(3, 1, 1)});
  add_epilogues(cases, "depthwise", {{1, 88, 6, 11}, 88, Window::square(3, 1, 1), 88});
  for (const DType dtype : {DType::U8, DType::I8}) {
    add_conversions(cases, dtype, "nchw", {2, 3, 17, 31}, Memory::RowMajor);
    add_conversions(cases, dtype, "nhwc", {2, 80, 9, 7}, Memory::ChannelsLast);
    add_conversions(cases, dtype, "unaligned", {1, 67, 5, 3}, Memory::Unaligned);
  }
  return cases;
}

const Family kFamily("integer", make_cases);

}  // namespace
}  // namespace convlite::test
