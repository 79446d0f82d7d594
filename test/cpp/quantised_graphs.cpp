#include "quantised_graphs.hpp"

#include <cmath>

#include "graph/expr.hpp"
#include "ops/conv.hpp"
#include "ops/integer.hpp"
#include "ops/spatial.hpp"

namespace convlite::test {
namespace {

using build::Expr;
using ops::Window;
using Function = ops::Function::Kind;

constexpr ops::Quantisation kFine{DType::I8, 1.0F / 32, -5};
constexpr ops::Quantisation kCoarse{DType::U8, 1.0F / 16, 121};
constexpr ops::Quantisation kGate{DType::I8, 1.0F / 256, -128};

Expr pair(Expr x, const ops::Quantisation& grid = kFine) {
  return build::make(ops::Dequantise{grid}, {build::make(ops::Quantise{grid}, {x})});
}

/// How a weight is stored. Its integers lie within `reach` of the zero point, as far as the type goes.
struct Storage {
  DType dtype = DType::I8;
  double zero_point = 0;
  double reach = 128;
};

class Layers {
 public:
  explicit Layers(Maker& make) : make_(make) {}

  Expr input(const Shape& shape) const { return {make_.graph, make_.input(shape, -3, 3)}; }

  /// With a scale for each position on `axis`.
  Expr weight(const Shape& shape, int axis, const Storage& storage = {}) const {
    const int exponent = -6 - int(std::log2(double(shape.count()) / double(shape[axis])) / 2);
    const Tensor scales = Tensor::empty({DType::F32, {shape[axis]}});
    for (int64_t i = 0; i < shape[axis]; ++i) scales.set_real(i, std::exp2(exponent - i % 2));
    const Expr spread = constant(scales).along(axis, shape.rank()).expand(shape);
    const Tensor integers =
        make_.random({storage.dtype, shape}, storage.zero_point - storage.reach, storage.zero_point + storage.reach);
    return build::make(ops::DequantiseConstant{}, {constant(integers), spread, spread.filled(storage.zero_point)});
  }

  Expr bias(int64_t count) const { return constant(make_.random({DType::I8, {count}}, -50, 50)).cast(DType::F32) / 64; }

  Expr conv(Expr x, int64_t filters, const Window& window = {}, int64_t groups = 1, const Storage& storage = {}) const {
    const Shape shape{filters, x.size(1) / groups, window.y.size, window.x.size};
    return build::make(ops::Conv{.window = window, .groups = groups}, {x, weight(shape, 0, storage), bias(filters)});
  }

 private:
  Expr constant(const Tensor& tensor) const { return build::constant(make_.graph, tensor); }

  Maker& make_;
};

const Window kThree = Window::square(3, 1, 1);

Expr max_pool(Expr x) { return build::make(ops::Pool{.window = Window::square(3, 2, 1)}, {x}); }

Expr doubled(Expr x) {
  const auto axis = [&](int number) { return build::ResampleAxis::nearest(x.size(number), 2 * x.size(number)); };
  return {x.graph(), build::resample(x.graph(), x.value(), axis(2), axis(3))};
}

Expr inverted_residuals(const Layers& layers) {
  Expr x = pair(layers.input({2, 24, 37, 30}));
  for (int block = 0; block < 2; ++block) {
    const Expr wide = pair(layers.conv(x, 80).apply(Function::Clip, 0, 6));
    const Expr mixed = pair(layers.conv(wide, 80, kThree, 80), kCoarse);
    x = pair(pair(layers.conv(pair(mixed.apply(Function::LeakyRelu, 0.125)), 24), kCoarse) + x);
  }
  return x;
}

Expr feature_pyramid(const Layers& layers) {
  const Expr fine = pair(layers.conv(pair(layers.input({1, 3, 40, 24})), 32, kThree));
  const Expr coarse = pair(layers.conv(pair(max_pool(fine)), 16).apply(Function::Relu), kCoarse);
  return layers.conv(pair(build::concat({doubled(coarse), fine.slice(1, 16, 16)}, 1)), 8);
}

}  // namespace

std::vector<QuantisedGraph> quantised_graphs() {
  std::vector<QuantisedGraph> graphs;
  const auto add = [&](const char* name, const char* fused, Expr (*formula)(const Layers&)) {
    graphs.push_back({name, [formula](Maker& make) { return Values{formula(Layers(make)).value()}; }, fused});
  };
  add("pair_after_sum", "Quantise IntegerConv Dequantise", [](const Layers& layers) {
    const Expr x = pair(layers.input({1, 16, 6, 7}));
    return pair((layers.conv(x, 16, kThree) + x).apply(Function::Relu));
  });
  add("pair_before_sum", "Quantise IntegerConv IntegerConv Dequantise", [](const Layers& layers) {
    const Expr x = pair(layers.input({1, 16, 6, 7}));
    const Expr shortcut = pair(layers.conv(x, 24), kCoarse);
    return pair((pair(layers.conv(x, 24, kThree)) + shortcut).apply(Function::Relu));
  });
  add("float_residual", "Quantise IntegerConv IntegerConv Binary Unary", [](const Layers& layers) {
    const Expr x = pair(layers.input({1, 16, 6, 7}));
    return (layers.conv(x, 24) + layers.conv(x, 24, kThree)).apply(Function::Relu);
  });
  add("silu_in_steps", "Quantise IntegerConv Lookup IntegerConv", [](const Layers& layers) {
    const Expr x = pair(layers.conv(pair(layers.input({1, 16, 6, 7})), 24));
    return layers.conv(pair(x * pair(x.apply(Function::Sigmoid), kGate), kCoarse), 8);
  });
  add("inverted_residuals",
      "Quantise IntegerConv IntegerConv Lookup IntegerConv IntegerConv IntegerConv Lookup IntegerConv Dequantise",
      inverted_residuals);
  add("feature_pyramid", "Quantise IntegerConv Pool IntegerConv Resample Lookup Concat IntegerConv", feature_pyramid);
  add("one_pair_after_concat", "Quantise IntegerConv IntegerConv Concat Pool Dequantise", [](const Layers& layers) {
    const Expr x = pair(layers.input({1, 16, 6, 7}));
    return pair(max_pool(build::concat({layers.conv(x, 20), layers.conv(x, 12).apply(Function::Relu)}, 1)));
  });
  add("padding", "Quantise Concat IntegerConv", [](const Layers& layers) {
    return layers.conv(pair(pair(layers.input({1, 16, 6, 7})).pad(2, 1, 2)).pad(3, 0, 1), 8, Window::square(3));
  });
  add("product", "Quantise IntegerConv Dequantise", [](const Layers& layers) {
    return pair(matmul(pair(layers.input({2, 5, 36})), layers.weight({36, 20}, 1)) + layers.bias(20));
  });
  add("transposed_product", "Quantise IntegerConv", [](const Layers& layers) {
    return matmul(pair(layers.input({3, 36})), layers.weight({20, 36}, 0).transpose({1, 0}));
  });
  add("scales_along_the_sum", "Quantise Dequantise Conv",
      [](const Layers& layers) { return matmul(pair(layers.input({3, 36})), layers.weight({36, 20}, 0)); });
  add("unsigned_weights", "Quantise IntegerConv",
      [](const Layers& layers) { return layers.conv(pair(layers.input({1, 16, 6, 7})), 8, {}, 1, {DType::U8, 128}); });
  add("shifted_weights", "Quantise IntegerConv", [](const Layers& layers) {
    return layers.conv(pair(layers.input({1, 16, 6, 7})), 8, {}, 1, {DType::I8, -20, 100});
  });
  add("lopsided_weights", "Quantise Dequantise IntegerConv IntegerConv Binary Binary Binary Unary",
      [](const Layers& layers) {
        const Expr x = pair(layers.input({2, 16, 6, 7}));
        return (layers.conv(x, 16, kThree, 1, {DType::U8, 60, 190}) + x).apply(Function::Relu);
      });
  add("lopsided_groups", "Quantise Dequantise Conv", [](const Layers& layers) {
    return layers.conv(pair(layers.input({1, 16, 6, 7})), 8, {}, 2, {DType::I8, -60, 180});
  });
  return graphs;
}

}  // namespace convlite::test
