// The experimental operators that ONNX withdrew at opset 10. Converters from Core ML, Keras and Caffe wrote them.
#include "formats/onnx/operators/activations.hpp"
#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {
namespace {

Formula applying(Activation activation) {
  return [activation = std::move(activation)](const Operands& in) { return activation(in[0]); };
}

Formula affine(NodeSpec& node) {
  return applying(named_activation("Affine", std::array{node.real("alpha", 1), node.real("beta", 0)}));
}

Formula scaled_tanh(NodeSpec& node) {
  return applying(named_activation("ScaledTanh", std::array{node.real("alpha"), node.real("beta")}));
}

Formula parametric_softplus(NodeSpec& node) {
  return applying([alpha = node.real("alpha"), beta = node.real("beta")](Expr x) {
    return scaled(scaled(x, beta).apply(Function::Softplus), alpha);
  });
}

Formula scale(NodeSpec& node) {
  return applying([factor = node.real("scale", 1)](Expr x) { return scaled(x, factor); });
}

Formula image_scaler(NodeSpec& node) {
  return [factor = node.real("scale", 1), bias = node.reals("bias")](const Operands& in) {
    const Expr y = scaled(in[0].with_rank(4, "input"), factor);
    if (bias.empty()) return y;
    require(std::ssize(bias) == y.size(1), "bias has ", bias.size(), " values, but input is ", y.shape());
    return y + build::constant(in.graph, Tensor::from_reals({y.dtype(), {y.size(1)}}, bias)).along(1, 4);
  };
}

Formula crop(NodeSpec& node) {
  const Integers border = node.integers("border");
  const Integers sizes = node.integers("scale");
  require(border.size() == 4, "border must have 4 entries: left, top, right and bottom");
  require(sizes.empty() || sizes.size() == 2, "scale must have 2 entries: height and width");
  return [=](const Operands& in) {
    Expr y = in[0].with_rank(4, "input");
    for (const int axis : {2, 3}) {
      const int64_t before = bounded(border[3 - axis]);
      const int64_t kept = sizes.empty() ? y.size(axis) - before - bounded(border[5 - axis]) : bounded(sizes[axis - 2]);
      require(before >= 0 && kept >= 0 && before + kept <= y.size(axis), "the crop leaves input ", in[0].shape());
      y = y.slice(axis, before, kept);
    }
    return y;
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"Affine", 1, affine},
    {"Crop", 1, crop},
    {"DynamicSlice", 4, +[](NodeSpec& node) { return formula_of("Slice", node); }},
    {"ImageScaler", 1, image_scaler},
    {"ParametricSoftplus", 1, parametric_softplus},
    {"Scale", 1, scale},
    {"ScaledTanh", 1, scaled_tanh},
});

}  // namespace

Rows withdrawn_rows() { return kRows; }

}  // namespace convlite::onnx
