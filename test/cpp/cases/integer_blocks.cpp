// Runs of integer layers that a backend may fuse. Scales are powers of two, so every result is exact.
#include <cmath>

#include "case.hpp"
#include "ops/integer.hpp"
#include "ops/spatial.hpp"

namespace convlite::test {
namespace {

using ops::Quantisation;
using ops::Window;

constexpr ops::Function kRelu{ops::Function::Kind::Relu};
constexpr Quantisation kPositive{DType::U8, 1.0F / 32, 0};
constexpr Quantisation kOddZero{DType::U8, 1.0F / 16, 131};
constexpr Quantisation kEvenZero{DType::U8, 1.0F / 64, 118};

struct Bytes {
  Value value;
  Quantisation grid;
};

class Layers {
 public:
  explicit Layers(Maker& make) : make_(make) {}

  Bytes input(const Shape& shape) const {
    return {make_.input(make_.random_bytes({DType::U8, shape}), Memory::ChannelsLast), kPositive};
  }

  /// A result with no negative steps gets a ReLU.
  Bytes conv(const Bytes& x, int64_t filters, const Window& window = {}, const Quantisation& result = kPositive,
             const std::optional<Bytes>& residual = {}, const std::optional<Quantisation>& before_residual = {}) const {
    Graph& graph = make_.graph;
    const Shape weight{filters, graph.shape(x.value)[1], window.y.size, window.x.size};
    const Tensor scales = Tensor::empty({DType::F32, {filters}});
    const Tensor biases = Tensor::empty({DType::F32, {filters}});
    for (int64_t i = 0; i < filters; ++i) {
      scales.set_real(i, std::exp2(-11 - i % 2 - int(std::log2(double(weight.count()) / double(filters)) / 2)));
      biases.set_real(i, double(i % 13 - 5) / 8);
    }
    ops::IntegerConv conv{
        .window = window, .input_zero = x.grid.zero_point, .before_residual = before_residual, .result = result};
    if (residual) conv.residual = residual->grid;
    if (result.zero_point == 0) (residual ? conv.epilogue.after_residual : conv.epilogue.activation) = kRelu;
    return {
        graph.add(conv, {x.value, graph.add_constant(make_.random_bytes({DType::I8, weight})),
                         graph.add_constant(biases), graph.add_constant(scales), residual ? residual->value : Value{}}),
        result};
  }

  /// A residual block, whose shortcut is projected where the shape changes.
  Bytes block(const Bytes& x, int64_t middle, int64_t wide, int64_t stride = 1,
              const Quantisation& projected = kOddZero, const std::optional<Quantisation>& before_residual = {}) const {
    // Only cheap blocks are fused at these sizes.
    const Window row{{1, stride}, {3, stride, 1, 1, 1}};
    const Bytes mixed = conv(conv(x, middle), middle, middle > 64 ? row : Window::square(3, stride, 1));
    const bool keeps_shape = stride == 1 && make_.graph.shape(x.value)[1] == wide;
    return conv(mixed, wide, {}, kPositive, keeps_shape ? x : conv(x, wide, Window::square(1, stride), projected),
                before_residual);
  }

 private:
  Maker& make_;
};

Case stem(const std::string& name, const Shape& picture, int64_t filters, const Window& window,
          const std::optional<Window>& pool, bool quantises = true) {
  const auto build = [=](Maker& make) -> Values {
    const Layers layers(make);
    const Bytes x = quantises ? Bytes{make.graph.add(ops::Quantise{kOddZero}, {make.input(picture, -9, 9)}), kOddZero}
                              : layers.input(picture);
    const Value y = layers.conv(x, filters, window).value;
    return {pool ? make.graph.add(ops::Pool{.window = *pool}, {y}) : y};
  };
  return {.name = name, .build = build, .reduction = 0, .in_integers = true};
}

Cases make_cases() {
  Cases cases{stem("pooled_stem", {2, 3, 67, 75}, 64, Window::square(7, 2, 3), Window::square(3, 2, 1)),
              stem("wide_pooled_stem", {1, 3, 22, 262}, 80, Window::square(3, 2), Window::square(3, 2, 1)),
              stem("pooled_stem_of_five", {3, 3, 31, 29}, 16, Window::square(5, 2, 2), Window::square(3, 2)),
              stem("halved_stem", {1, 3, 21, 36}, 24, Window::square(3, 1, 1), Window::square(2, 2)),
              stem("plain_stem", {2, 3, 37, 40}, 32, Window::square(3, 2, 1), {}),
              stem("pooled_stem_of_bytes", {1, 4, 30, 31}, 96, Window::square(3, 1, 1), Window::square(3, 2), false)};
  const auto add = [&](const char* name, Bytes (*formula)(const Layers&)) {
    const auto build = [formula](Maker& make) { return Values{formula(Layers(make)).value}; };
    cases.push_back({.name = name, .build = build, .reduction = 0, .in_integers = true});
  };
  add("two_stages", [](const Layers& layers) {
    const Bytes first = layers.block(layers.block(layers.input({2, 64, 13, 11}), 64, 256), 64, 256);
    return layers.block(layers.block(first, 128, 128, 2, kEvenZero), 128, 256);
  });
  add("widening_stage", [](const Layers& layers) {
    const Bytes first = layers.block(layers.input({3, 256, 7, 7}), 128, 256, 1, kOddZero, kEvenZero);
    return layers.block(first, 256, 128, 2);
  });
  add("deep_projection", [](const Layers& layers) {
    return layers.block(layers.input({1, 192, 9, 20}), 64, 512, 1, kEvenZero, kOddZero);
  });
  add("many_tiles", [](const Layers& layers) {
    const Bytes mixed = layers.conv(layers.input({1, 16, 95, 97}), 64, {}, kOddZero);
    return layers.conv(mixed, 128, {}, kEvenZero, layers.input({1, 128, 95, 97}));
  });
  return cases;
}

const Family kFamily("integer_blocks", make_cases);

}  // namespace
}  // namespace convlite::test
