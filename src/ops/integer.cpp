#include "ops/integer.hpp"

#include "core/interrupt.hpp"
#include "ops/conv.hpp"

namespace convlite::ops {
namespace {

void validate(const Quantisation& grid) {
  require(grid.suits_bytes(), "scale ", grid.scale, " and zero point ", grid.zero_point, " of ", grid.dtype,
          " are no 8-bit quantisation");
}

/// The sum of the window at output index `at`, over row-major `pixels` and `weights`.
int64_t window_sum(const IntegerConv& conv, const Tensors& in, const std::vector<int64_t>& pixels,
                   const std::vector<int64_t>& weights, const Shape& at) {
  const Shape& input = in[kInput].shape;
  const Shape& filters = in[kWeight].shape;
  const int64_t first_channel = at[1] / (filters[0] / conv.groups) * filters[1];
  const int64_t* weight = weights.data() + at[1] * filters[1] * conv.window.taps();
  int64_t sum = 0;
  for (int64_t channel = first_channel; channel < first_channel + filters[1]; ++channel) {
    for (int64_t u = 0; u < filters[2]; ++u) {
      for (int64_t v = 0; v < filters[3]; ++v, ++weight) {
        const int64_t y = conv.window.y.source(at[2], u);
        const int64_t x = conv.window.x.source(at[3], v);
        if (y < 0 || y >= input[2] || x < 0 || x >= input[3]) continue;
        sum += (pixels[((at[0] * input[1] + channel) * input[2] + y) * input[3] + x] - conv.input_zero) * *weight;
      }
    }
  }
  return sum;
}

}  // namespace

Types Quantise::infer(InputTypes in) const {
  validate(to);
  require(is_float(in[0].dtype), "input is ", in[0].dtype, ", not a float type");
  return {{to.dtype, in[0].shape}};
}

void Quantise::reference(const Tensors& in, const Tensors& out) const {
  for_each_index(out[0].shape, [&](const Shape& at) { out[0].set_integer(at, to.quantise(in[0].real(at))); });
}

Types Dequantise::infer(InputTypes in) const {
  validate(from);
  require(in[0].dtype == from.dtype, "input is ", in[0].dtype, ", not ", from.dtype);
  require(is_float(to), "the result is ", to, ", not a float type");
  return {{to, in[0].shape}};
}

void Dequantise::reference(const Tensors& in, const Tensors& out) const {
  for_each_index(out[0].shape, [&](const Shape& at) { out[0].set_real(at, from.dequantise(in[0].integer(at))); });
}

Types DequantiseConstant::infer(InputTypes in) {
  const TensorType result{DType::F32, in[kIntegers].shape};
  require(is_byte(in[kIntegers].dtype), "input is ", in[kIntegers].dtype, ", not an 8-bit integer type");
  require(in[kScales] == result && in[kZeroPoints] == result, "scales and zero points are ", in[kScales], " and ",
          in[kZeroPoints], ", not ", result);
  return {result};
}

void DequantiseConstant::reference(const Tensors& in, const Tensors& out) {
  for_each_index(out[0].shape, [&](const Shape& at) {
    out[0].set_real(at, (in[kIntegers].real(at) - in[kZeroPoints].real(at)) * in[kScales].real(at));
  });
}

Types Lookup::infer(InputTypes in) {
  require(is_byte(in[kData].dtype), "input is ", in[kData].dtype, ", not an 8-bit integer type");
  require(is_byte(in[kTable].dtype) && in[kTable].shape == Shape{256}, "table is ", in[kTable],
          ", but must hold 256 8-bit integers");
  return {{in[kTable].dtype, in[kData].shape}};
}

void Lookup::reference(const Tensors& in, const Tensors& out) {
  for_each_index(out[0].shape, [&](const Shape& at) {
    out[0].set_integer(at, in[kTable].integer(Shape{in[kData].integer(at) & 255}));
  });
}

Types IntegerConv::infer(InputTypes in) const {
  require(is_byte(in[kInput].dtype) && in[kWeight].dtype == DType::I8, "input and weight are ", in[kInput].dtype,
          " and ", in[kWeight].dtype, ", but must be 8-bit integers, and the weight signed");
  validate({in[kInput].dtype, 1, input_zero});
  for (const std::optional<Quantisation>& grid : {before_residual, residual, result}) {
    if (grid) validate(*grid);
  }
  require(is_float(float_result), "the result is ", float_result, ", not a float type");
  require(in[kScale].dtype == DType::F32 && (in.find(kBias) == nullptr || in[kBias].dtype == DType::F32),
          "scale and bias must be float32");

  // The shapes follow the float convolution's rule.
  const TensorType x{DType::F32, in[kInput].shape};
  const TensorType weight{DType::F32, in[kWeight].shape};
  const std::array as_floats{&x, &weight, in.find(kBias), in.find(kScale)};
  const Shape shape = Conv{Conv::Kind::Plain, window, groups, epilogue}.infer(InputTypes(as_floats))[0].shape;
  const int64_t products = weight.shape.sub(1, 4).count();
  require(products <= kLongestSum, "a sum of ", products, " products could overflow 32 bits");

  require(residual.has_value() == (in.find(kResidual) != nullptr), "a residual and its quantisation go together");
  if (residual) {
    const TensorType expected{residual->dtype, shape};
    require(in[kResidual] == expected, "residual is ", in[kResidual], ", not ", expected);
  }
  return {{result ? result->dtype : float_result, shape}};
}

void IntegerConv::reference(const Tensors& in, const Tensors& out) const {
  const std::vector<int64_t> pixels = in[kInput].integers();
  const std::vector<int64_t> weights = in[kWeight].integers();
  for_each_index(out[0].shape, [&](const Shape& at) {
    poll_interrupt();
    const Shape channel{at[1]};
    double y = double(window_sum(*this, in, pixels, weights, at)) * in[kScale].real(channel);
    y = epilogue.activation.reference(in[kBias] ? y + in[kBias].real(channel) : y);
    if (before_residual) y = before_residual->dequantise(before_residual->quantise(y));
    if (residual) y += residual->dequantise(in[kResidual].integer(at));
    y = epilogue.after_residual.reference(y);
    out[0].set_real(at, result ? result->quantise(y) : y);
  });
}

}  // namespace convlite::ops
