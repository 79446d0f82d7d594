// The gradients of convolutions and local layers, and strided layers whose filters are inputs.
#include "ops/gradients.hpp"

#include <cmath>

#include "case.hpp"
#include "core/axes.hpp"
#include "ops/conv.hpp"

namespace convlite::test {
namespace {

using ops::Window;

struct Layer {
  Shape pictures;
  int64_t filters;
  Window window;
  int64_t groups = 1;
  Memory memory = Memory::ChannelsLast;

  Shape results() const {
    return {pictures[0], filters, window.y.output_size(pictures[2]), window.x.output_size(pictures[3])};
  }
  Shape weight() const { return {filters, pictures[1] / groups, window.y.size, window.x.size}; }
  Value input(Maker& make, const Shape& shape) const { return make.input(shape, -1, 1, memory); }
};

/// An input whose axes lie in memory in this order.
Value input_in(Maker& make, const Shape& shape, const Shape& order) {
  return build::transpose(make.graph, make.input(shape.permuted(order)), inverse_order(order));
}

Case filter_gradient(const std::string& name, const Layer& layer) {
  const auto build = [=](Maker& make) -> Values {
    const Value result =
        make.graph.add(ops::FilterGradient{layer.window, layer.groups, layer.window.is_pointwise() ? 1 : 0.5F},
                       {layer.input(make, layer.pictures), layer.input(make, layer.results())});
    return {layer.memory == Memory::ChannelsLast ? build::transpose(make.graph, result, {0, 2, 3, 1}) : result};
  };
  return {"filter_" + name, build, layer.results().count() / layer.filters};
}

/// Each meets factors that a narrower type holds exactly, so that their lesser parts are zeros.
Values filter_gradient_of_infinities(Maker& make) {
  const Tensor x = make.random({make.dtype, {16, 8, 3, 3}}, 0.5, 1);
  const Tensor dy = make.random({make.dtype, {16, 8, 2, 2}}, 1, 1);
  x.set_real({1, 1, 0, 0}, INFINITY);
  x.set_real({2, 2, 1, 1}, -INFINITY);
  x.set_real({3, 3, 2, 1}, NAN);
  dy.set_real({1, 4, 0, 0}, 0);
  dy.set_real({5, 5, 1, 0}, INFINITY);
  return {make.graph.add(ops::FilterGradient{Window::square(2)}, {make.input(x), make.input(dy)})};
}

/// In the last columns, which the steps that run past the gradient's end also read.
Values filter_gradient_of_last_columns(Maker& make) {
  const Tensor x = make.random({make.dtype, {3, 8, 10, 21}}, -1, 1);
  x.set_real({0, 1, 4, 20}, INFINITY);
  x.set_real({2, 6, 9, 19}, NAN);
  const Value result = make.graph.add(ops::FilterGradient{Window::square(3), 1, 0.5F},
                                      {make.input(x, Memory::ChannelsLast), make.input({3, 24, 8, 19})});
  return {build::transpose(make.graph, result, {0, 2, 3, 1})};
}

Case local_input_gradient(const std::string& name, const Layer& layer, const Shape& order) {
  const auto build = [=](Maker& make) -> Values {
    const Shape results = layer.results();
    Shape banks = results.sub(2, 4);
    Shape bank_order{0, 1};
    for (int axis = 0; axis < 4; ++axis) {
      banks.push_back(layer.weight()[axis]);
      bank_order.push_back(2 + order[axis]);
    }
    const ops::LocalInputGradient op{layer.window, layer.groups, layer.pictures[2], layer.pictures[3], 0.5F};
    const Value result = make.graph.add(op, {input_in(make, banks, bank_order), input_in(make, results, order)});
    return {build::transpose(make.graph, result, order)};
  };
  return {"local_" + name, build, layer.window.taps() * layer.filters};
}

Case forward(const std::string& name, const Layer& layer) {
  const auto build = [=](Maker& make) -> Values {
    const ops::Conv op{.window = layer.window, .groups = layer.groups};
    const Value x = layer.input(make, layer.pictures);
    const Value result = make.graph.add(op, {x, layer.input(make, layer.weight()), make.input({layer.filters})});
    return {build::transpose(make.graph, result, {0, 2, 3, 1}), make.graph.add(op, {x, make.input(layer.weight())}),
            make.graph.add(op, {x, make.constant(layer.weight())})};
  };
  return {"forward_" + name, build, layer.weight().count() / layer.filters};
}

Case input_gradient(const std::string& name, const Layer& layer) {
  const auto build = [=](Maker& make) -> Values {
    const Shape results = layer.results();
    Window window = layer.window;
    window.y.pad_end = window.y.source(results[2] - 1, window.y.size - 1) + 1 - layer.pictures[2];
    window.x.pad_end = window.x.source(results[3] - 1, window.x.size - 1) + 1 - layer.pictures[3];
    const ops::Conv op{ops::Conv::Kind::Transposed, window, layer.groups};
    const Value dy = layer.input(make, results);
    const Value w = layer.input(make, layer.weight());
    return {build::transpose(make.graph, make.graph.add(op, {dy, w}), {0, 2, 3, 1}),
            make.graph.add(op, {dy, w, {}, make.input({layer.pictures[1]})}),
            make.graph.add(op, {dy, w, make.input({layer.pictures[1]}), {}, layer.input(make, layer.pictures)})};
  };
  return {"input_" + name, build, layer.window.taps() * layer.filters};
}

Cases make_cases() {
  const Window three = Window::square(3, 1, 1);
  const Window halving = Window::square(3, 2, 1);
  const Window lopsided{{3, 2, 1, 1, 0}, {4, 3, 2, -1, 3}};
  const Layer stem{{9, 3, 15, 22}, 24, Window::square(11, 4, 5)};
  const Layer cropped_stem{{2, 1, 23, 29}, 9, {{8, 3, 1, -2, 1}, {7, 2, 1, 9, 0}}, 1, Memory::Unaligned};
  const Shape images_last{1, 2, 3, 0};
  const Shape channels_last{0, 2, 3, 1};
  return {
      filter_gradient("three", {{19, 72, 5, 7}, 136, three}),
      filter_gradient("one_image", {{1, 64, 21, 37}, 64, three}),
      filter_gradient("five", {{3, 20, 9, 11}, 70, Window::square(5, 1, 2)}),
      filter_gradient("seven_across", {{5, 16, 4, 19}, 16, {{}, {7, 1, 1, 3, 3}}}),
      filter_gradient("seven_down", {{5, 130, 11, 3}, 16, {{7, 1, 1, 3, 3}, {}}}),
      filter_gradient("pointwise", {{6, 264, 5, 9}, 130, {}}),
      filter_gradient("pointwise_strided", {{9, 200, 7, 10}, 24, Window::square(1, 2)}),
      filter_gradient("halving", {{17, 40, 11, 12}, 72, halving}),
      filter_gradient("dilated", {{2, 24, 13, 17}, 16, Window::square(3, 1, 3, 3)}),
      filter_gradient("lopsided", {{7, 13, 9, 20}, 11, lopsided, 1, Memory::Unaligned}),
      filter_gradient("groups", {{4, 72, 6, 6}, 48, three, 3, Memory::RowMajor}),
      filter_gradient("one_position", {{2, 8, 2, 2}, 8, Window::square(2)}),
      filter_gradient("long_sum", {{20, 2, 60, 61}, 3, Window::square(2)}),
      filter_gradient("stem", stem),
      filter_gradient("cropped_stem", cropped_stem),
      {"filter_infinities", filter_gradient_of_infinities, 64},
      {"filter_last_columns", filter_gradient_of_last_columns, 456},
      local_input_gradient("images_last", {{72, 16, 6, 7}, 24, three}, images_last),
      local_input_gradient("channels_last", {{5, 80, 7, 6}, 32, halving, 2}, channels_last),
      local_input_gradient("lopsided", {{3, 6, 9, 14}, 9, lopsided, 3}, {0, 1, 2, 3}),
      local_input_gradient("with_gaps", {{8, 8, 8, 9}, 1, {{2, 3, 1, 1, 0}, {3, 2, 2, 0, 1}}}, images_last),
      local_input_gradient("long_sum", {{8, 8, 4, 3}, 136, Window::square(3, 1, 2)}, images_last),
      forward("stem", stem),
      forward("cropped_stem", cropped_stem),
      forward("three", {{3, 136, 6, 7}, 96, three}),
      forward("pointwise", {{2, 48, 9, 9}, 72, {}}),
      forward("groups", {{2, 64, 5, 6}, 128, three, 2}),
      input_gradient("stem", stem),
      input_gradient("cropped_stem", cropped_stem),
      input_gradient("three", {{3, 136, 6, 7}, 96, three}),
      input_gradient("pointwise", {{2, 48, 9, 9}, 72, {}}),
      input_gradient("halving", {{5, 72, 12, 11}, 80, halving}),
      input_gradient("halving_wide", {{2, 128, 9, 20}, 64, Window::square(4, 2, 1)}),
      input_gradient("pointwise_strided", {{2, 64, 7, 10}, 24, Window::square(1, 2)}),
      input_gradient("lopsided", {{3, 24, 9, 20}, 16, lopsided}),
      input_gradient("nine_phases", {{2, 40, 11, 13}, 20, Window::square(5, 3, 1)}),
      input_gradient("groups", {{2, 64, 7, 6}, 128, halving, 2}),
  };
}

const Family kFamily("gradients", make_cases);

}  // namespace
}  // namespace convlite::test
