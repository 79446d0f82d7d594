// The quantised operators. The QLinear ones are read as their float operator between a dequantisation and a
// quantisation, which the passes then fuse as they do any such pair.
#include "formats/onnx/operators/quantised.hpp"

#include "formats/onnx/operators/windows.hpp"
#include "ops/integer.hpp"

namespace convlite::onnx {
namespace {

/// Where a scale or a zero point that is not one number applies.
struct Granularity {
  int64_t axis = 1;
  int64_t block = 0;

  /// In float32, and shaped to broadcast against `x`.
  Expr spread(Expr parameter, Expr x) const {
    parameter = parameter.widened().cast(DType::F32);
    if (parameter.count() == 1) return parameter.reshape({});
    if (block > 0) parameter = parameter.take(axis, build::iota(x.graph(), x.size(axis)) / double(block));
    return (parameter.rank() == 1 ? parameter.along(x.axis(axis), x.rank()) : parameter).expand(x.shape());
  }
};

bool is_constant_or_absent(Expr parameter) { return !parameter || parameter.constant() != nullptr; }

/// The one 8-bit grid of a whole tensor, if it is known before the run.
std::optional<ops::Quantisation> fixed_grid(DType dtype, Expr scale, Expr zero_point) {
  const auto is_fixed = [](Expr parameter) { return parameter.constant() != nullptr && parameter.count() == 1; };
  if (!is_fixed(scale) || (zero_point && (!is_fixed(zero_point) || zero_point.dtype() != dtype))) return std::nullopt;
  const ops::Quantisation grid{dtype, float(scale.real()), zero_point ? int32_t(zero_point.integer()) : 0};
  return grid.suits_bytes() ? std::optional(grid) : std::nullopt;
}

bool could_be_weight(Expr x, Expr scale, Expr zero_point) {
  return x.constant() != nullptr && ops::is_byte(x.dtype()) && x.rank() >= 2 && scale.constant() != nullptr &&
         is_constant_or_absent(zero_point) && (!zero_point || zero_point.dtype() == x.dtype());
}

Expr dequantised(Expr x, Expr scale, Expr zero_point, const Granularity& granularity = {}) {
  if (could_be_weight(x, scale, zero_point) && granularity.block == 0) {
    const Expr scales = granularity.spread(scale, x).expand(x.shape());
    const Expr zeros = is_zero(zero_point) ? scales.filled(0) : granularity.spread(zero_point, x).expand(x.shape());
    return make(ops::DequantiseConstant{}, {x, scales, zeros});
  }
  if (const auto grid = fixed_grid(x.dtype(), scale, zero_point)) return make(ops::Dequantise{*grid}, {x});
  const Expr real = x.cast(DType::F32);
  return (is_zero(zero_point) ? real : real - granularity.spread(zero_point, x)) * granularity.spread(scale, x);
}

/// To the zero point's type, or else to `fallback`. The cast saturates.
Expr quantised(Expr x, Expr scale, Expr zero_point, DType fallback, const Granularity& granularity = {}) {
  const DType dtype = zero_point ? zero_point.dtype() : fallback;
  if (const auto grid = fixed_grid(dtype, scale, zero_point)) return make(ops::Quantise{*grid}, {x.cast(DType::F32)});
  if (bit_width(dtype) > 8) x = x.widened();
  const Expr steps = (x.cast(DType::F32) / granularity.spread(scale, x)).apply(Function::Round);
  return (is_zero(zero_point) ? steps : steps + granularity.spread(zero_point, x)).cast(dtype);
}

/// The tensor at input `first`, whose scale and zero point follow it.
Expr operand(const Operands& in, int first, int64_t axis = 1) {
  return dequantised(in[first], in[first + 1], in[first + 2], {axis});
}

/// Quantises with the scale at input `first` and the zero point after it.
Expr result(const Operands& in, Expr y, int first) { return quantised(y, in[first], in[first + 1], in[0].dtype()); }

Granularity read_granularity(NodeSpec& node) { return {node.integer("axis", 1), node.integer("block_size", 0)}; }

Formula quantize_linear(NodeSpec& node) {
  node.ignore({"saturate", "precision"});
  return [granularity = read_granularity(node), dtype = node.dtype("output_dtype")](const Operands& in) {
    return quantised(in[0], in[1], in[2], dtype.value_or(DType::U8), granularity);
  };
}

Formula dequantize_linear(NodeSpec& node) {
  return [granularity = read_granularity(node), dtype = node.dtype("output_dtype")](const Operands& in) {
    return dequantised(in[0], in[1], in[2], granularity).cast(dtype.value_or(in[1].dtype()));
  };
}

Results dynamic_quantize_linear(const Operands& in) {
  const Expr all = in[0].widened().flatten();
  const Expr low = minimum(all.reduce(Reduction::Min, {0}), 0).reshape({});
  const Expr range = maximum(all.reduce(Reduction::Max, {0}), 0).reshape({}) - low;
  const Expr scale = select(equal(range, 0), 1, range / 255);
  const Expr zero_point = (0 - low / scale).apply(Function::Round).cast(DType::U8);
  return {quantised(in[0], scale, zero_point, DType::U8), scale, zero_point};
}

/// The inputs are A, B, their scales, their zero points and a bias.
Results mat_mul_to_float(const Operands& in) {
  const Expr y =
      matmul(dequantised(in[0], in[2], in[4], {-2}), dequantised(in[1], in[3], in[5], {-1})).cast(in[2].dtype());
  return in[6] ? y + in[6] : y;
}

Results dynamic_quantize_mat_mul(const Operands& in) {
  const Values a = dynamic_quantize_linear(in).values;
  return mat_mul_to_float({in.graph, {a[0], in[1].value(), a[1], in[2].value(), a[2], in[3].value(), in[4].value()}});
}

/// An int32 bias has the product of its operands' scales.
Expr real_bias(Expr bias, Expr input_scale, Expr weight_scale) {
  if (!bias) return bias;
  return bias.cast(DType::F32) * (input_scale.cast(DType::F32).flatten() * weight_scale.cast(DType::F32).flatten());
}

Formula qlinear_conv(NodeSpec& node) {
  return [convolution = import_convolution(node)](const Operands& in) {
    return result(in, convolution(operand(in, 0), operand(in, 3, 0), real_bias(in[8], in[1], in[4])), 6);
  };
}

Results qlinear_mat_mul(const Operands& in) { return result(in, matmul(operand(in, 0, -2), operand(in, 3, -1)), 6); }

Formula qgemm(NodeSpec& node) {
  const double alpha = node.real("alpha", 1);
  const int a_rows = node.flag("transA") ? 1 : 0;
  const int b_columns = node.flag("transB") ? 0 : 1;
  return [=](const Operands& in) {
    Expr y = matmul(operand(in, 0).move_axis(a_rows, 0), operand(in, 3, b_columns).move_axis(b_columns, 1));
    y = scaled(in[6] ? y + real_bias(in[6], in[1], in[4]) : y, alpha);
    return in[7] ? result(in, y, 7) : y;
  };
}

template <ops::Binary::Kind kKind>
Results qlinear_binary(const Operands& in) {
  return result(in, binary(kKind, operand(in, 0), operand(in, 3)), 6);
}

/// The float operator `name`, with the node's attributes.
Formula qlinear_unary(NodeSpec& node, std::string_view name) {
  node.only("channels_last", 0);
  return [lower = to_lowering(formula_of(name, node))](const Operands& in) {
    return result(in, {in.graph, lower(in.graph, {operand(in, 0).value()})[0]}, 3);
  };
}

Formula qlinear_sigmoid(NodeSpec& node) { return qlinear_unary(node, "Sigmoid"); }
Formula qlinear_leaky_relu(NodeSpec& node) { return qlinear_unary(node, "LeakyRelu"); }
Formula qlinear_average_pool(NodeSpec& node) { return qlinear_unary(node, "AveragePool"); }
Formula qlinear_global_average_pool(NodeSpec& node) { return qlinear_unary(node, "GlobalAveragePool"); }

/// The `opset` attribute says which of Softmax's meanings it has.
Formula qlinear_softmax(NodeSpec& node) {
  return [flattens = node.integer("opset") < 13, number = node.integer("axis", -1)](const Operands& in) {
    const Expr x = operand(in, 0);
    const int axis = x.axis(number);
    return result(in, make(ops::Softmax{axis}, {flattens ? x.merge(axis, x.rank()) : x}).reshape(x.shape()), 3);
  };
}

Results qlinear_where(const Operands& in) {
  return quantised(select(in[0], operand(in, 1), operand(in, 4)), in[7], in[8], in[1].dtype());
}

Formula qlinear_concat(NodeSpec& node) {
  return [axis = node.integer("axis")](const Operands& in) {
    std::vector<Expr> parts;
    for (int first = 2; first < in.size(); first += 3) parts.push_back(operand(in, first));
    return quantised(build::concat(parts, axis), in[0], in[1], in[2].dtype());
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"ConvInteger", 4, conv_integer},
    {"DequantizeLinear", 3, dequantize_linear},
    {"DynamicQuantizeLinear", 1, dynamic_quantize_linear},
    {"MatMulInteger", 4, mat_mul_integer},
    {"QLinearConv", 9, qlinear_conv},
    {"QLinearMatMul", 8, qlinear_mat_mul},
    {"QuantizeLinear", 3, quantize_linear},
    {"com.microsoft.DequantizeLinear", 3, dequantize_linear},
    {"com.microsoft.DynamicQuantizeMatMul", 5, dynamic_quantize_mat_mul},
    {"com.microsoft.MatMulIntegerToFloat", 7, mat_mul_to_float},
    {"com.microsoft.QGemm", 9, qgemm},
    {"com.microsoft.QLinearAdd", 8, qlinear_binary<ops::Binary::Kind::Add>},
    {"com.microsoft.QLinearAveragePool", 5, qlinear_average_pool},
    {"com.microsoft.QLinearConcat", kAnyCount, qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", 5, qlinear_global_average_pool},
    {"com.microsoft.QLinearLeakyRelu", 5, qlinear_leaky_relu},
    {"com.microsoft.QLinearMul", 8, qlinear_binary<ops::Binary::Kind::Mul>},
    {"com.microsoft.QLinearSigmoid", 5, qlinear_sigmoid},
    {"com.microsoft.QLinearSoftmax", 5, qlinear_softmax},
    {"com.microsoft.QLinearWhere", 9, qlinear_where},
    {"com.microsoft.QuantizeLinear", 3, quantize_linear},
});

}  // namespace

bool is_zero(Expr zero_point) {
  return !zero_point ||
         (zero_point.constant() != nullptr && std::ranges::count(zero_point.integers(), 0) == zero_point.count());
}

Rows quantised_rows() { return kRows; }

}  // namespace convlite::onnx
