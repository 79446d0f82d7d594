#include "ops/conv.hpp"

#include <cmath>

#include "case.hpp"

namespace convlite::test {
namespace {

using ops::Conv;
using ops::Window;
using Activation = ops::Function::Kind;

struct Spec {
  Shape input;
  int64_t filters;
  Window window = {};
  int64_t groups = 1;
  ops::Epilogue epilogue = {};
  bool residual = false;
  Conv::Kind kind = Conv::Kind::Plain;
  int64_t offset_groups = 1;
  bool constant_weights = true;
  Memory memory = Memory::RowMajor;
};

Case conv_case(const std::string& name, const Spec& spec) {
  const Window& window = spec.window;
  const int64_t reduction = spec.input[1] / spec.groups * window.taps();
  const auto build = [=](Maker& make) -> Values {
    const Shape& x = spec.input;
    const bool transposed = spec.kind == Conv::Kind::Transposed;
    const Shape result =
        transposed ? Shape{} : Shape{x[0], spec.filters, window.y.output_size(x[2]), window.x.output_size(x[3])};
    Shape weight = spec.kind == Conv::Kind::Local ? result.sub(2, 4) : Shape{};
    for (const int64_t size : {transposed ? x[1] : spec.filters, (transposed ? spec.filters : x[1]) / spec.groups,
                               window.y.size, window.x.size}) {
      weight.push_back(size);
    }
    const double bound = 3 / std::sqrt(double(reduction));
    const auto parameter = [&](const Shape& shape, double low, double high) {
      return spec.constant_weights ? make.constant(shape, low, high) : make.input(shape, low, high);
    };
    Values inputs{make.input(x, -1, 1, spec.memory), parameter(weight, -bound, bound), parameter({spec.filters}, -1, 1),
                  parameter({spec.filters}, 0.5, 1.5), spec.residual ? make.input(result) : Value{}};
    if (spec.kind == Conv::Kind::Deformable) {
      inputs.push_back(make.input(result.with(1, 2 * spec.offset_groups * window.taps()), -2.5, 2.5));
      inputs.push_back(make.input(result.with(1, spec.offset_groups * window.taps()), 0, 1));
    }
    const Value y = make.graph.add(Conv{spec.kind, window, spec.groups, spec.epilogue}, inputs);
    if (spec.memory == Memory::ChannelsLast) return {build::transpose(make.graph, y, {0, 2, 3, 1})};
    return {y};
  };
  return {name, build, spec.kind == Conv::Kind::Deformable ? 16 * reduction : reduction};
}

Cases make_cases() {
  const Window three = Window::square(3, 1, 1);
  const Window halving = Window::square(3, 2, 1);
  const Window lopsided{{3, 2, 1, 0, 2}, {2, 1, 3, 2, 1}};
  const ops::Epilogue relu_last{.after_residual = {Activation::Relu}};
  const ops::Epilogue mish{{Activation::Mish}};
  Cases cases;
  const auto add = [&](const std::string& name, Spec spec) {
    cases.push_back(conv_case(name + "_nchw", spec));
    spec.memory = Memory::ChannelsLast;
    cases.push_back(conv_case(name + "_nhwc", spec));
  };

  add("one_element", {{1, 1, 1, 1}, 1});
  add("no_channels", {{2, 0, 4, 5}, 8, three});
  add("only_padding", {{2, 8, 0, 5}, 16, Window::square(3, 1, 2), 2, mish, true});
  add("pointwise_exact", {{1, 64, 8, 8}, 64});
  add("pointwise_under", {{1, 63, 7, 9}, 31});
  add("pointwise_over", {{1, 65, 5, 13}, 33, {}, 1, relu_last, true});
  add("pointwise_wide", {{2, 136, 9, 15}, 264, {}, 1, mish, true});
  add("pointwise_deep", {{1, 1032, 3, 5}, 72});
  add("pointwise_heavy", {{1, 1024, 3, 2}, 256, {}, 1, {{Activation::Silu}, {Activation::Relu}}, true});
  add("pointwise_many_tiles", {{3, 24, 121, 97}, 40, {}, 1, relu_last, true});
  add("pointwise_strided", {{2, 72, 13, 14}, 96, Window::square(1, 2)});
  add("dense_layer", {{3, 520, 1, 1}, 100});
  add("lone_pixel", {{1, 2309, 1, 1}, 75, {}, 1, mish, true});
  add("three_small", {{1, 16, 5, 7}, 24, three});
  add("three_deep", {{1, 264, 7, 7}, 72, three, 1, relu_last, true});
  add("three_batch", {{3, 72, 14, 13}, 136, three, 1, mish});
  add("three_wide_picture", {{1, 32, 9, 150}, 32, three});
  add("three_many_tiles", {{7, 8, 83, 67}, 16, three});
  add("few_filters", {{1, 37, 110, 113}, 2, three, 1, mish, true});
  add("few_filters_lopsided", {{3, 6, 67, 70}, 11, {{2, 1, 3, -1, 2}, {5, 1, 1, 1, 3}}});
  add("three_unpadded", {{2, 40, 11, 12}, 48, Window::square(3)});
  add("three_strided", {{2, 48, 15, 18}, 80, halving});
  add("three_dilated", {{1, 24, 17, 15}, 40, Window::square(3, 1, 4, 4)});
  add("dilated_past_the_picture", {{2, 24, 5, 9}, 40, Window::square(3, 1, 6, 6)});
  add("window_past_the_picture", {{1, 16, 2, 3}, 16, {{7, 1, 1, 4, 2}, {5, 2, 2, 1, 8}}, 16});
  add("five", {{2, 20, 12, 11}, 36, Window::square(5, 1, 2)});
  add("lopsided", {{2, 19, 12, 13}, 21, lopsided});
  add("row_filter", {{1, 32, 6, 20}, 32, {{}, {7, 1, 1, 3, 3}}});
  add("cropping", {{1, 16, 12, 12}, 16, {{3, 1, 1, -2, -1}, {3, 1, 1, -1, 2}}});
  add("overpadded", {{1, 16, 3, 4}, 16, Window::square(2, 1, 3)});
  add("stem_seven", {{2, 3, 45, 51}, 64, Window::square(7, 2, 3), 1, {{Activation::Relu}}});
  add("stem_three", {{1, 3, 37, 70}, 32, three, 1, mish});
  add("stem_odd", {{3, 1, 19, 17}, 75, lopsided});
  add("stem_patches", {{1, 3, 32, 48}, 40, Window::square(16, 16)});
  add("groups", {{2, 48, 9, 8}, 80, three, 2});
  add("small_groups", {{1, 32, 9, 8}, 32, halving, 8, relu_last, true});
  add("narrow_groups", {{2, 168, 6, 7}, 168, three, 7});
  add("odd_groups", {{2, 9, 6, 7}, 15, lopsided, 3});
  add("depthwise", {{2, 40, 13, 15}, 40, three, 40, {{Activation::Clip, 0, 0.5}}});
  add("depthwise_strided", {{1, 27, 17, 14}, 27, halving, 27, relu_last, true});
  add("depthwise_five", {{3, 96, 7, 9}, 96, Window::square(5, 1, 2), 96, {{Activation::Silu}}});
  add("depthwise_lopsided", {{1, 17, 12, 13}, 17, lopsided, 17});
  add("depthwise_multiplier", {{1, 12, 8, 9}, 24, three, 12});
  for (const auto& [name, spec] : {std::pair<std::string, Spec>{"three", {{2, 40, 9, 10}, 56, three}},
                                   {"stem", {{1, 3, 20, 21}, 16, halving}},
                                   {"depthwise", {{1, 24, 9, 10}, 24, three, 24}}}) {
    Spec variable = spec;
    variable.constant_weights = false;
    variable.memory = Memory::Unaligned;
    cases.push_back(conv_case("variable_weights_" + name, variable));
  }
  for (int kind = 1; kind <= int(Activation::GeluTanh); ++kind) {
    const ops::Function function{Activation(kind), 0.2F, 0.6F};
    cases.push_back(conv_case(text("activation_", kind), {{1, 16, 5, 6}, 24, {}, 1, {function, function}, true}));
  }

  const auto of_kind = [](Conv::Kind kind, Spec spec) {
    spec.kind = kind;
    return spec;
  };
  add("transposed_doubling", of_kind(Conv::Kind::Transposed, {{2, 24, 7, 6}, 16, Window::square(4, 2, 1), 1, mish}));
  add("transposed_groups", of_kind(Conv::Kind::Transposed, {{1, 3, 4, 4}, 3, Window::square(4, 2, 1), 3}));
  add("transposed_without_filters", of_kind(Conv::Kind::Transposed, {{1, 3, 4, 4}, 0, Window::square(3, 3, 1, 2)}));
  add("transposed_lopsided",
      of_kind(Conv::Kind::Transposed, {{1, 10, 5, 6}, 6, {{3, 2, 2, 3, -1}, {2, 1, 3, 2, 1}}, 2}));
  add("transposed_sparse", of_kind(Conv::Kind::Transposed, {{1, 8, 4, 5}, 8, {{2, 3, 1, -2, 0}, {3, 2, 1, 1, 0}}}));
  add("deformable", of_kind(Conv::Kind::Deformable, {{3, 72, 9, 8}, 40, three, 1, {{Activation::Relu}}}));
  add("deformable_deep", of_kind(Conv::Kind::Deformable, {{1, 256, 6, 5}, 72, three}));
  add("deformable_offset_groups",
      of_kind(Conv::Kind::Deformable,
              {.input = {2, 128, 8, 9}, .filters = 24, .window = lopsided, .offset_groups = 2}));
  add("deformable_narrow_offset_groups",
      of_kind(Conv::Kind::Deformable, {.input = {1, 96, 7, 9}, .filters = 32, .window = three, .offset_groups = 12}));
  add("deformable_grouped",
      of_kind(Conv::Kind::Deformable,
              {.input = {2, 192, 6, 7}, .filters = 80, .window = halving, .groups = 2, .offset_groups = 3}));
  add("deformable_wide",
      of_kind(Conv::Kind::Deformable, {.input = {1, 16, 13, 11}, .filters = 200, .window = three, .residual = true}));
  add("deformable_many_tiles", of_kind(Conv::Kind::Deformable, {{2, 8, 67, 69}, 200, Window::square(2)}));
  add("deformable_five", of_kind(Conv::Kind::Deformable, {{2, 80, 11, 19}, 264, Window::square(5, 2, 2)}));
  add("deformable_two_slices",
      of_kind(Conv::Kind::Deformable,
              {.input = {2, 96, 20, 5}, .filters = 16, .window = Window::square(2), .offset_groups = 6}));
  add("deformable_odd",
      of_kind(Conv::Kind::Deformable,
              {.input = {3, 6, 8, 8}, .filters = 4, .window = three, .groups = 2, .offset_groups = 3}));
  add("local", of_kind(Conv::Kind::Local, {{3, 18, 6, 5}, 10, three, 2}));
  return cases;
}

const Family kFamily("conv", make_cases);

}  // namespace
}  // namespace convlite::test
