// Blocks of several layers that a backend may run as one.
#include <cmath>

#include "case.hpp"
#include "graph/expr.hpp"
#include "ops/conv.hpp"
#include "ops/norm.hpp"

namespace convlite::test {
namespace {

using build::Expr;
using Activation = ops::Function::Kind;

/// The two small layers are convolutions, or else matrix products.
Values squeeze_excite(Maker& make, const Shape& shape, int64_t hidden, bool convolutions) {
  const auto layer = [&](Expr x, int64_t outputs) {
    const double bound = 2 / std::sqrt(double(x.size(1)));
    const Expr bias(make.graph, make.constant({outputs}));
    if (!convolutions)
      return build::matmul(x, Expr(make.graph, make.constant({x.size(1), outputs}, -bound, bound))) + bias;
    return build::make(ops::Conv{},
                       {x, Expr(make.graph, make.constant({outputs, x.size(1), 1, 1}, -bound, bound)), bias});
  };
  const Expr x(make.graph, make.input(shape, -1, 2, Memory::ChannelsLast));
  const Expr mean = x.reduce(ops::Reduce::Kind::Mean, {2, 3});
  const Expr units = layer(convolutions ? mean : mean.merge(1, 4), hidden).apply(Activation::Silu);
  const Expr gates = layer(units, shape[1]).apply(Activation::Sigmoid).reshape(mean.shape());
  return {(convolutions ? gates * x : x * gates).value()};
}

/// Queries, keys and values are views of one projection. The mask hides earlier keys, whole tiles of them too.
Values attention(Maker& make, int64_t tokens, int64_t heads, int64_t width, bool masked) {
  const Expr projection = Expr(make.graph, make.input({2, tokens, 3, heads, width})).transpose({2, 0, 3, 1, 4});
  Expr scores =
      build::matmul(projection.at(0, 0), projection.at(0, 1).transpose({0, 1, 3, 2})) / std::sqrt(double(width));
  if (masked) {
    const Tensor mask = make.random({make.dtype, {tokens, tokens}}, -0.5, 0.5);
    for_each_index(mask.shape, [&](const Shape& at) {
      if (at[1] < at[0]) mask.set_real(at, -INFINITY);
    });
    scores = scores + Expr(make.graph, make.input(mask));
  }
  return {build::matmul(build::make(ops::Softmax{3}, {scores}), projection.at(0, 2)).transpose({0, 2, 1, 3}).value()};
}

Values activated_sums(Maker& make) {
  const auto input = [&](const Shape& shape) { return Expr(make.graph, make.input(shape, 0, 2)); };
  return {(input({2, 5, 24}) + input({5, 1})).apply(Activation::Mish).value(),
          (input({3, 7}) + input({7})).apply(Activation::Clip, 1, 3).value()};
}

Values cross_attention(Maker& make) {
  const auto input = [&](const Shape& shape) { return Expr(make.graph, make.input(shape)); };
  // The reference rounds the scores to the type under test, which in bfloat16 is too coarse for large ones.
  const Expr queries(make.graph, make.input({3, 21, 13}, -0.5, 0.5));
  const Expr scores = build::matmul(queries, input({3, 13, 70})) / std::sqrt(13.0);
  return {build::matmul(build::make(ops::Softmax{2}, {scores}), input({3, 70, 37})).value()};
}

/// Each convolution's residual is a temporary that nothing else reads, so its result may be written over it.
Values residual_chain(Maker& make, const Shape& shape) {
  const auto input = [&](double low, double high) {
    return Expr(make.graph, make.input(shape, low, high, Memory::ChannelsLast));
  };
  Value sum = input(2, 3).apply(Activation::Relu).value();
  for (const int64_t size : {1, 3}) {
    const double bound = 0.5 / std::sqrt(double(shape[1] * size * size));
    const Value weight = make.constant({shape[1], shape[1], size, size}, -bound, bound);
    sum = make.graph.add(ops::Conv{.window = ops::Window::square(size, 1, size / 2)},
                         {input(-1, 1).value(), weight, Value{}, Value{}, sum});
  }
  return {(Expr(make.graph, sum) * input(0.5, 1)).value()};
}

Cases make_cases() {
  Cases cases{{"activated_sums", activated_sums, 4}, {"cross_attention", cross_attention, 200}};
  const auto excite = [&](const Shape& shape, int64_t hidden, bool convolutions) {
    cases.push_back({text("squeeze_excite_", shape[1], "_", hidden),
                     [=](Maker& make) { return squeeze_excite(make, shape, hidden, convolutions); }, 1000});
  };
  excite({1, 32, 29, 31}, 3, true);
  excite({3, 144, 13, 14}, 6, true);
  excite({2, 200, 7, 7}, 48, false);
  excite({1, 520, 24, 23}, 150, false);
  excite({2, 20, 5, 5}, 8, true);
  const auto attend = [&](int64_t tokens, int64_t heads, int64_t width, bool masked) {
    cases.push_back({text("attention_", tokens, "_", width),
                     [=](Maker& make) { return attention(make, tokens, heads, width, masked); }, 1000});
  };
  attend(197, 1, 64, false);
  attend(49, 3, 24, false);
  attend(130, 1, 80, false);
  attend(150, 2, 32, true);
  attend(1, 2, 8, false);

  const auto norm = [&](const std::string& name, const Shape& shape, int axis) {
    cases.push_back({"norm_of_" + name,
                     [=](Maker& make) -> Values {
                       const Expr rows = Expr(make.graph, make.input(shape, 1, 3)).move_axis(axis, -1);
                       const Expr scale(make.graph, make.constant({shape[axis]}));
                       return {build::make(ops::LayerNorm{}, {rows, scale, scale}).move_axis(-1, axis).value()};
                     },
                     16 + shape[axis]});
  };
  norm("narrow_rows", {37, 96}, 1);
  norm("wide_rows", {5, 1000}, 1);
  norm("widest_rows", {3, 2040}, 1);
  norm("whole_planes", {2, 40001}, 1);
  norm("long_columns", {2, 3000, 20}, 1);
  for (const Shape& shape : {Shape{2, 72, 13, 11}, Shape{1, 136, 5, 7}}) {
    cases.push_back(
        {text("residual_chain_", shape[1]), [=](Maker& make) { return residual_chain(make, shape); }, 9 * shape[1]});
  }
  return cases;
}

const Family kFamily("blocks", make_cases);

}  // namespace
}  // namespace convlite::test
