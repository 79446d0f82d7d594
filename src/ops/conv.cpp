#include "ops/conv.hpp"

#include <cmath>

#include "core/interrupt.hpp"

namespace convlite::ops {
namespace {

int64_t transposed_size(const WindowAxis& axis, int64_t input) {
  axis.validate();
  const int64_t size = (input - 1) * axis.stride + axis.span() - axis.pad_begin - axis.pad_end;
  require(input > 0 && size > 0, "padding of ", axis.pad_begin, " and ", axis.pad_end, " leaves no output");
  return size;
}

void validate_offsets(InputTypes in, const Shape& result, int64_t taps) {
  const TensorType& offset = in[kOffset];
  const int64_t groups = offset.shape.rank() == 4 ? offset.shape[1] / (2 * taps) : 0;
  const auto per_tap = [&](int64_t count) {
    return TensorType{in[kInput].dtype, result.with(1, groups * taps * count)};
  };
  require(groups > 0 && in[kInput].shape[1] % groups == 0, "offset ", offset.shape, " needs ", 2 * taps,
          " channels for each offset group, and those must divide the input's ", in[kInput].shape[1], " channels");
  require(offset == per_tap(2), "offset is ", offset, ", not ", per_tap(2));
  if (in.find(kMask) != nullptr) require(in[kMask] == per_tap(1), "mask is ", in[kMask], ", not ", per_tap(1));
}

/// One channel of one picture, which is zero outside.
struct Plane {
  const double* pixels;
  int64_t height;
  int64_t width;

  double at(int64_t y, int64_t x) const {
    return y >= 0 && y < height && x >= 0 && x < width ? pixels[y * width + x] : 0;
  }

  double bilinear(double y, double x) const {
    if (!(y > -1 && y < double(height) && x > -1 && x < double(width))) return 0;
    double sum = 0;
    for (const double row : {std::floor(y), std::floor(y) + 1}) {
      for (const double column : {std::floor(x), std::floor(x) + 1}) {
        sum += (1 - std::abs(y - row)) * (1 - std::abs(x - column)) * at(int64_t(row), int64_t(column));
      }
    }
    return sum;
  }
};

/// The input position that `tap` scatters to `output` from, or -1.
int64_t transposed_source(const WindowAxis& axis, int64_t output, int64_t tap) {
  const int64_t position = output + axis.pad_begin - tap * axis.dilation;
  return position >= 0 && position % axis.stride == 0 ? position / axis.stride : -1;
}

/// What tap (u, v) of the window at output index `at` reads from `plane`, which is input channel `channel`.
double sample(const Conv& conv, const Tensors& in, const Plane& plane, int64_t channel, const Shape& at, int64_t u,
              int64_t v) {
  const Window& window = conv.window;
  if (conv.kind == Conv::Kind::Transposed) {
    return plane.at(transposed_source(window.y, at[2], u), transposed_source(window.x, at[3], v));
  }
  const int64_t y = window.y.source(at[2], u);
  const int64_t x = window.x.source(at[3], v);
  if (conv.kind != Conv::Kind::Deformable) return plane.at(y, x);
  const int64_t offset_groups = in[kOffset].shape[1] / (2 * window.taps());
  const int64_t tap = channel / (in[kInput].shape[1] / offset_groups) * window.taps() + u * window.x.size + v;
  const double value = plane.bilinear(double(y) + in[kOffset].real(at.with(1, 2 * tap)),
                                      double(x) + in[kOffset].real(at.with(1, 2 * tap + 1)));
  return in[kMask] ? value * in[kMask].real(at.with(1, tap)) : value;
}

}  // namespace

Types Conv::infer(InputTypes in) const {
  const Shape& x = in[kInput].shape;
  const Shape& weight = in[kWeight].shape;
  const int rank = kind == Kind::Local ? 6 : 4;
  require(x.rank() == 4, "input ", x, " must have 4 axes");
  require(weight.rank() == rank, "weight ", weight, " must have ", rank, " axes");
  require(is_float(in[kInput].dtype) && is_float(in[kWeight].dtype), "input and weight are ", in[kInput].dtype, " and ",
          in[kWeight].dtype, ", but must be floats");
  const Shape filters = weight.sub(rank - 4, rank);
  require(filters[2] == window.y.size && filters[3] == window.x.size, "weight ", weight,
          " does not have the kernel size ", window.y.size, "x", window.x.size);
  require(groups > 0 && groups <= std::max<int64_t>(filters[0], 1) && filters[0] % groups == 0, groups,
          " groups do not divide weight ", weight);

  const bool transposed = kind == Kind::Transposed;
  const int64_t channels = transposed ? filters[0] : filters[1] * groups;
  require(x[1] == channels, "input ", x, " has ", x[1], " channels, but weight ", weight, " expects ", channels);
  const Shape result =
      transposed ? Shape{x[0], filters[1] * groups, transposed_size(window.y, x[2]), transposed_size(window.x, x[3])}
                 : Shape{x[0], filters[0], window.y.output_size(x[2]), window.x.output_size(x[3])};
  if (kind == Kind::Local) {
    require(weight.sub(0, 2) == result.sub(2, 4), "weight ", weight, " must start with the output size ",
            result.sub(2, 4));
  }
  if (kind == Kind::Deformable) validate_offsets(in, result, window.taps());
  epilogue.validate(in, result, 1);
  return {{result_type.value_or(in[kInput].dtype), result}};
}

void Conv::reference(const Tensors& in, const Tensors& out) const {
  const Shape& input = in[kInput].shape;
  const Shape& result = out[0].shape;
  const std::vector<double> pixels = in[kInput].reals();
  const std::vector<double> weights = in[kWeight].reals();
  const int64_t group_inputs = input[1] / groups;
  const int64_t group_outputs = result[1] / groups;
  for_each_index(result, [&](const Shape& at) {
    poll_interrupt();
    const int64_t bank = kind == Kind::Local ? at[2] * result[3] + at[3] : 0;
    double sum = 0;
    for (int64_t c = 0; c < group_inputs; ++c) {
      const int64_t channel = at[1] / group_outputs * group_inputs + c;
      const Plane plane{pixels.data() + (at[0] * input[1] + channel) * input[2] * input[3], input[2], input[3]};
      const int64_t filter = kind == Kind::Transposed ? channel * group_outputs + at[1] % group_outputs
                                                      : (bank * result[1] + at[1]) * group_inputs + c;
      for (int64_t u = 0; u < window.y.size; ++u) {
        for (int64_t v = 0; v < window.x.size; ++v) {
          sum += sample(*this, in, plane, channel, at, u, v) * weights[filter * window.taps() + u * window.x.size + v];
        }
      }
    }
    out[0].set_real(at, epilogue.reference(in, at, 1, sum));
  });
}

}  // namespace convlite::ops
