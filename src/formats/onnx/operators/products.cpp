// Matrix products and determinants.
#include "formats/onnx/operators/activations.hpp"
#include "ops/determinant.hpp"

namespace convlite::onnx {
namespace {

Expr transposed_if(bool wanted, Expr x) { return wanted && x.rank() > 1 ? x.move_axis(-1, -2) : x; }

Results mat_mul(const Operands& in) { return matmul(in[0], in[1]); }

Formula gemm(NodeSpec& node) {
  node.ignore({"broadcast"});
  const double alpha = node.real("alpha", 1);
  const double beta = node.real("beta", 1);
  const bool transpose_a = node.flag("transA");
  const bool transpose_b = node.flag("transB");
  return [=](const Operands& in) {
    const Expr product = matmul(transposed_if(transpose_a, in[0]), transposed_if(transpose_b, in[1].with_rank(2, "B")));
    const bool is_exact = is_float(product.dtype()) || (alpha == 1 && beta == 1);
    if (!is_exact) fail(ErrorCode::Unsupported, "alpha and beta are not supported for ", product.dtype());
    const Expr y = scaled(product, alpha);
    return in[2] && beta != 0 ? y + scaled(in[2], beta).expand(y.shape()) : y;
  };
}

Formula fused_gemm(NodeSpec& node) {
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta"}) {
    if (node.has(name)) parameters.push_back(node.real(name));
  }
  const Activation activation = named_activation(node.string("activation", "Identity"), parameters);
  return [=, product = gemm(node)](const Operands& in) { return activation({in.graph, product(in).values[0]}); };
}

Formula fused_mat_mul(NodeSpec& node) {
  const double alpha = node.real("alpha", 1);
  const std::array transposes{node.flag("transA"), node.flag("transB")};
  const std::array moves_batch{node.flag("transBatchA"), node.flag("transBatchB")};
  return [=](const Operands& in) {
    const auto operand = [&](int i) {
      return transposed_if(transposes[i], moves_batch[i] ? in[i].move_axis(0, -2) : in[i]);
    };
    return scaled(matmul(operand(0), operand(1)), alpha);
  };
}

Results det(const Operands& in) { return make(ops::Determinant{}, {in[0]}); }

constexpr auto kRows = std::to_array<Row>({
    {"Det", 1, det},
    {"Gemm", 3, gemm},
    {"MatMul", 2, mat_mul},
    {"com.microsoft.FusedGemm", 3, fused_gemm},
    {"com.microsoft.FusedMatMul", 2, fused_mat_mul},
});

}  // namespace

Rows product_rows() { return kRows; }

}  // namespace convlite::onnx
