// The Fourier transform.
#include <cmath>
#include <numbers>

#include "formats/onnx/operators/table.hpp"

namespace convlite::onnx {
namespace {

/// The transform is a product with a matrix, whose size grows with the square of this.
constexpr int64_t kLongestSignal = 2048;

/// The cosine of `turn` parts in `whole` of a circle. It is exactly zero and symmetric where it should be.
double cosine(int64_t turn, int64_t whole) {
  turn = std::min(turn % whole, whole - turn % whole);
  return std::sin(std::numbers::pi * double(whole - 4 * turn) / double(2 * whole));
}

struct Fourier {
  bool inverse;
  bool one_sided;

  bool gives_reals() const { return inverse && one_sided; }

  /// From [samples, parts] to [results, parts], where the parts are the real and the imaginary one.
  Tensor matrix(DType dtype, int64_t length, int64_t samples, int64_t parts, int64_t results) const {
    std::vector<double> cosines(4 * length);
    for (int64_t turn = 0; turn < 4 * length; ++turn) cosines[turn] = cosine(turn, 4 * length);
    const int64_t result_parts = gives_reals() ? 1 : 2;
    Tensor factors = Tensor::empty({dtype, {samples * parts, results * result_parts}});
    for (int64_t row = 0, next = 0; row < samples * parts; ++row) {
      const int64_t sample = row / parts;
      // Each sample of half a spectrum stands for its mirror image too.
      const bool is_mirrored = gives_reals() && sample != 0 && 2 * sample != length;
      const double gain = (is_mirrored ? 2 : 1) / (inverse ? double(length) : 1);
      for (int64_t result = 0; result < results; ++result) {
        const int64_t turn = 4 * sample * (inverse ? result : length - result);
        for (int64_t part = 0; part < result_parts; ++part)
          factors.set_real(next++, gain * cosines[(turn + length * (4 + row % parts - part)) % (4 * length)]);
      }
    }
    return factors;
  }

  Expr operator()(Expr signal, int axis, Expr given_length) const {
    const int64_t parts = signal.size(-1);
    require(axis + 1 < signal.rank() && (parts == 1 || parts == 2), "input ", signal.shape(),
            " must end in an axis of one or two parts, which is not the one to transform");
    require(!one_sided || parts == (inverse ? 2 : 1), "a one-sided transform takes ", inverse ? "complex" : "real",
            " input, but its shape is ", signal.shape());
    const int64_t size = signal.size(axis);
    const int64_t length = given_length ? given_length.integer() : gives_reals() ? 2 * (size - 1) : size;
    require(length > 0, "the length is ", length, ", but must be positive");
    if (length > kLongestSignal)
      fail(ErrorCode::Unsupported, "a length of ", length, " is more than the ", kLongestSignal, " supported");
    const int64_t samples = std::min(size, gives_reals() ? length / 2 + 1 : length);
    const int64_t results = one_sided && !inverse ? length / 2 + 1 : length;
    const Expr x = signal.widened().slice(axis, 0, samples).move_axis(axis, -2);
    const Expr factors = build::constant(x.graph(), matrix(x.dtype(), length, samples, parts, results));
    const Expr y = matmul(x.merge(x.rank() - 2, x.rank()), factors);
    return y.split(-1, {results, gives_reals() ? 1 : 2}).move_axis(-2, axis).cast(signal.dtype());
  }
};

Formula dft(NodeSpec& node) {
  const Fourier transform{node.flag("inverse"), node.flag("onesided")};
  return [=, axis = node.opset < 20 ? node.integer("axis", 1) : -2](const Operands& in) {
    require(is_float(in[0].dtype()), "input is ", in[0].dtype(), ", but must be floats");
    return transform(in[0], in[0].axis(in[2] ? in[2].integer() : axis), in[1]);
  };
}

constexpr auto kRows = std::to_array<Row>({
    {"DFT", 3, dft},
});

}  // namespace

Rows fourier_rows() { return kRows; }

}  // namespace convlite::onnx
