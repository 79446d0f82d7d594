// The patterns that exporters leave must end up as few operators. Their values are checked against ONNX Runtime.
#include <gtest/gtest.h>

#include <numbers>

#include "graph/expr.hpp"
#include "operators_left.hpp"
#include "ops/conv.hpp"

namespace convlite::test {
namespace {

using build::Expr;
using Function = ops::Function::Kind;

Expr ones(Expr like, const Shape& shape) {
  return build::constant(like.graph(), Tensor::from_reals({DType::F32, shape}, std::vector<double>(shape.count(), 1)));
}

Expr conv(Expr x) { return build::make(ops::Conv{}, {x, ones(x, {4, 4, 1, 1})}); }

Expr normalised(Expr x, int axis) {
  const Expr centred = x - x.reduce(ops::Reduce::Kind::Mean, {axis});
  return centred / ((centred * centred).reduce(ops::Reduce::Kind::Mean, {axis}) + 1e-5).apply(Function::Sqrt);
}

/// The operators, views aside, that are left of `formula` on a convolution's result.
std::string left_of(Expr (*formula)(Expr)) {
  Constants constants;
  Graph graph(constants);
  graph.set_outputs({formula(conv({graph, graph.add_input({DType::F32, {2, 4, 6, 6}})})).value()});
  return operators_left(graph);
}

TEST(Fusions, Activations) {
  EXPECT_EQ(left_of([](Expr x) { return x.apply(Function::Sigmoid) * x; }), "Conv");
  EXPECT_EQ(left_of([](Expr x) { return x * x.apply(Function::Softplus).apply(Function::Tanh); }), "Conv");
  EXPECT_EQ(left_of([](Expr x) { return x * (x + 3).apply(Function::Clip, 0, 6) / 6; }), "Conv");
  EXPECT_EQ(left_of([](Expr x) { return x * x.apply(Function::HardSigmoid, 1.0 / 6, 0.5); }), "Conv");
  EXPECT_EQ(left_of([](Expr x) { return 0.5 * x * (1 + (x / std::numbers::sqrt2).apply(Function::Erf)); }), "Conv");
  EXPECT_EQ(left_of([](Expr x) {
              return x * (0.5 * (1 + (0.7978846 * (x + 0.044715 * (x * x * x))).apply(Function::Tanh)));
            }),
            "Conv");
  EXPECT_EQ(left_of([](Expr x) { return x * x.apply(Function::HardSigmoid, 0.2, 0.5); }), "Conv Unary Binary");
}

TEST(Fusions, Norms) {
  EXPECT_EQ(left_of([](Expr x) { return normalised(x, 3) * ones(x, {6}) + ones(x, {6}); }), "Conv LayerNorm");
  EXPECT_EQ(left_of([](Expr x) { return normalised(x, 1) * ones(x, {4, 1, 1}) + ones(x, {4, 1, 1}); }),
            "Conv LayerNorm");
}

TEST(Fusions, Padding) {
  EXPECT_EQ(left_of([](Expr x) { return conv(x.pad(2, 0, 1).pad(3, 2, 1)); }), "Conv Conv");
  EXPECT_EQ(left_of([](Expr x) { return conv(x.pad(2, 0, 1, 5)); }), "Conv Concat Conv");
}

TEST(Fusions, AcrossViews) {
  EXPECT_EQ(left_of([](Expr x) { return (x.move_axis(1, 3) * ones(x, {4})).merge(1, 3).apply(Function::Relu); }),
            "Conv");
  EXPECT_EQ(left_of([](Expr x) { return matmul(x * 0.25, x.move_axis(2, 3) / 2); }), "Conv MatMul");
}

}  // namespace
}  // namespace convlite::test
