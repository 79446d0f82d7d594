#include "ops/gradients.hpp"

namespace convlite::ops {

Types FilterGradient::infer(InputTypes in) const {
  const Shape& x = in[kPictures].shape;
  const Shape& dy = in[kGradient].shape;
  require(x.rank() == 4 && dy.rank() == 4 &&
              dy == Shape{x[0], dy[1], window.y.output_size(x[2]), window.x.output_size(x[3])} &&
              is_float(in[kPictures].dtype) && in[kPictures].dtype == in[kGradient].dtype,
          in[kGradient], " is not the gradient of a convolution of ", in[kPictures]);
  require(groups > 0 && x[1] % groups == 0 && dy[1] % groups == 0, groups, " groups do not divide ", x, " and ", dy);
  return {{in[kPictures].dtype, {dy[1], x[1] / groups, window.y.size, window.x.size}}};
}

void FilterGradient::reference(const Tensors& in, const Tensors& out) const {
  const Shape& x = in[kPictures].shape;
  const Shape& dy = in[kGradient].shape;
  const std::vector<double> pixels = in[kPictures].reals();
  const std::vector<double> gradients = in[kGradient].reals();
  for_each_index(out[0].shape, [&](const Shape& at) {
    const int64_t channel = at[0] / (dy[1] / groups) * (x[1] / groups) + at[1];
    double sum = 0;
    for (int64_t n = 0; n < dy[0]; ++n) {
      for (int64_t i = 0; i < dy[2]; ++i) {
        for (int64_t j = 0; j < dy[3]; ++j) {
          const int64_t row = window.y.source(i, at[2]);
          const int64_t column = window.x.source(j, at[3]);
          const bool inside = row >= 0 && row < x[2] && column >= 0 && column < x[3];
          sum += (inside ? pixels[((n * x[1] + channel) * x[2] + row) * x[3] + column] : 0) *
                 gradients[((n * dy[1] + at[0]) * dy[2] + i) * dy[3] + j];
        }
      }
    }
    out[0].set_real(at, scale * sum);
  });
}

Types LocalInputGradient::infer(InputTypes in) const {
  const Shape& dy = in[kGradient].shape;
  const Shape& w = in[kBanks].shape;
  window.y.validate();
  window.x.validate();
  require(dy.rank() == 4 && w.rank() == 6 && w == Shape{dy[2], dy[3], dy[1], w[3], window.y.size, window.x.size} &&
              is_float(in[kBanks].dtype) && in[kBanks].dtype == in[kGradient].dtype,
          in[kGradient], " is not the gradient of a local layer with the weight ", in[kBanks]);
  require(groups > 0 && dy[1] % groups == 0, groups, " groups do not divide ", dy);
  return {{in[kBanks].dtype, {dy[0], w[3] * groups, height, width}}};
}

void LocalInputGradient::reference(const Tensors& in, const Tensors& out) const {
  const Shape& dx = out[0].shape;
  const Shape& w = in[kBanks].shape;
  std::vector<double> sums(dx.count());
  for_each_index(w, [&](const Shape& at) {
    const int64_t channel = at[2] / (w[2] / groups) * w[3] + at[3];
    const int64_t row = window.y.source(at[0], at[4]);
    const int64_t column = window.x.source(at[1], at[5]);
    if (row < 0 || row >= height || column < 0 || column >= width) return;
    const double weight = in[kBanks].real(at);
    for (int64_t n = 0; n < dx[0]; ++n)
      sums[((n * dx[1] + channel) * height + row) * width + column] +=
          weight * in[kGradient].real({n, at[2], at[0], at[1]});
  });
  size_t next = 0;
  for_each_index(dx, [&](const Shape& at) { out[0].set_real(at, scale * sums[next++]); });
}

}  // namespace convlite::ops
