// ConvInteger and MatMulInteger, whose results are the exact int32 sums.
#include <bit>

#include "formats/onnx/operators/quantised.hpp"
#include "formats/onnx/operators/windows.hpp"
#include "ops/integer.hpp"

namespace convlite::onnx {
namespace {

/// So many products of two bytes add up to an integer that float32 holds.
constexpr int64_t kLongestExactSum = 512;

/// In int32, shaped to broadcast against a tensor of `rank` axes. It is one number, or applies along `axis`.
Expr spread(Expr zero_point, int axis, int rank) {
  zero_point = zero_point.cast(DType::I32);
  if (zero_point.count() == 1) return zero_point.reshape({});
  return zero_point.rank() == 1 ? zero_point.along(resolve_axis(axis, rank), rank) : zero_point;
}

Expr centred(Expr x, Expr zero_point, int axis) {
  return is_zero(zero_point) ? x.cast(DType::I32) : x.cast(DType::I32) - spread(zero_point, axis, x.rank());
}

/// A convolution with constant filters, on the integer units.
struct Sums {
  ops::Window window;
  int64_t groups = 1;

  bool can_take(Expr x, Expr weight) const {
    const bool has_bytes =
        ops::is_byte(x.dtype()) && ops::is_byte(weight.dtype()) && x.count() > 0 && weight.count() > 0;
    return has_bytes && weight.constant() != nullptr &&
           window.taps() * (groups > 1 ? weight.size(1) : 1) <= kLongestExactSum;
  }

  /// `zero_point` is absent, or has the input's type and broadcasts against it. The weight's has one number, or one
  /// for each filter.
  Expr operator()(Expr x, Expr zero_point, Expr weight, Expr weight_zero) const {
    const double shift = weight.dtype() == DType::U8 ? 128 : 0;
    const Expr y = of_signed(x, zero_point, shift == 0 ? weight : (weight - shift).cast(DType::I8));
    const Expr excess = (weight_zero ? spread(weight_zero, 1, 4) : full(x.graph(), {DType::I32, {}}, 0)) - shift;
    if (is_zero(excess)) return y;
    // What is left of the weights' zero point meets the plain sum of each window.
    const Expr ones = full(x.graph(), {DType::I8, weight.shape().with(0, groups)}, 1);
    const Expr totals = of_signed(x, zero_point, ones).unsqueeze(2);
    return y - totals.expand(totals.shape().with(2, y.size(1) / groups)).merge(1, 3) * excess;
  }

  Expr of_signed(Expr x, Expr zero_point, Expr weight) const {
    if (!zero_point) return in_parts(x, 0, weight);
    if (zero_point.constant() != nullptr && zero_point.count() == 1) return in_parts(x, zero_point.integer(), weight);
    // Sums are linear, so a zero point that is not known yet is an input of its own.
    const bool has_one_window = zero_point.count() == 1 && window.is_pointwise();
    return in_parts(x, 0, weight) -
           in_parts(zero_point.expand(has_one_window ? Shape{1, x.size(1), 1, 1} : x.shape()), 0, weight);
  }

  /// Takes so few channels at a time that the float result is exact.
  Expr in_parts(Expr x, int64_t zero_point, Expr weight) const {
    const Expr scale = full(x.graph(), {DType::F32, {weight.size(0)}}, 1);
    const auto sum = [&](Expr pixels, Expr filters) {
      return make(ops::IntegerConv{window, groups, int32_t(zero_point)}, {pixels, filters, {}, scale}).cast(DType::I32);
    };
    if (groups > 1) return sum(x, weight);
    require(x.size(1) == weight.size(1), "input ", x.shape(), " does not have the channels of weight ", weight.shape());
    const auto most = int64_t(std::bit_floor(uint64_t(kLongestExactSum / window.taps())));
    Expr total;
    for (int64_t first = 0; first < x.size(1); first += most) {
      const int64_t count = std::min(most, x.size(1) - first);
      const Expr part = sum(x.slice(1, first, count), weight.slice(1, first, count));
      total = total ? total + part : part;
    }
    return total;
  }
};

bool has_type_of(Expr zero_point, Expr x) { return !zero_point || zero_point.dtype() == x.dtype(); }
bool is_one_number(Expr zero_point) { return !zero_point || zero_point.count() == 1; }

/// Multiplies the unfolded input in int32, which takes any operands.
Expr convolve_unfolded(const Operands& in, const WindowAxes& axes, int64_t groups) {
  const Expr weight = centred(in[1], in[3], 0);
  Expr columns = centred(in[0], in[2], 1);
  for (int axis = 2; axis < columns.rank(); ++axis) {
    const ops::WindowAxis& window = axes[axis - 2];
    columns =
        window_taps(columns, axis, window, window.output_size(columns.size(axis)), 0).move_axis(axis, 2).merge(1, 3);
  }
  const Expr filters = weight.merge(1, weight.rank()).split(0, {groups, weight.size(0) / groups});
  const Expr y = matmul(filters, columns.merge(2, columns.rank()).split(1, {groups, columns.size(1) / groups}));
  return y.reshape(columns.shape().with(1, weight.size(0)));
}

}  // namespace

Results mat_mul_integer(const Operands& in) {
  const Expr a = in[0];
  const Expr b = in[1];
  const bool is_dense_layer = a.rank() >= 2 && b.rank() == 2 && is_one_number(in[2]) && has_type_of(in[2], a) &&
                              (is_one_number(in[3]) || in[3].rank() == 1);
  if (!is_dense_layer || !Sums{}.can_take(a, b)) return matmul(centred(a, in[2], -2), centred(b, in[3], -1));
  const Expr pixels = a.reshape({1, 1, a.count() / a.size(-1), a.size(-1)}).move_axis(3, 1);
  const Expr filters = b.transpose({1, 0}).reshape({b.size(1), b.size(0), 1, 1});
  const Expr y = Sums{}(pixels, in[2] ? in[2].reshape({}) : in[2], filters, in[3]);
  return y.move_axis(1, 3).reshape(a.shape().with(a.rank() - 1, b.size(1)));
}

Formula conv_integer(NodeSpec& node) {
  return [spec = WindowSpec(node), groups = node.integer("group", 1)](const Operands& in) {
    const Expr weight = in[1];
    require(weight.rank() > 2 && groups > 0, "weight ", weight.shape(),
            " must have at least 3 axes, and group be positive");
    const WindowAxes axes = spec.over(in[0], weight.shape().sub(2, weight.rank()));
    if (axes.size() != 2 || !is_one_number(in[2]) || !has_type_of(in[2], in[0]))
      return convolve_unfolded(in, axes, groups);
    const Sums sums{{axes[0], axes[1]}, groups};
    return sums.can_take(in[0], weight) ? sums(in[0], in[2] ? in[2].reshape({}) : in[2], weight, in[3])
                                        : convolve_unfolded(in, axes, groups);
  };
}

}  // namespace convlite::onnx
