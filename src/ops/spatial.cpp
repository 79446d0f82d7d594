#include "ops/spatial.hpp"

#include <cmath>
#include <limits>

#include "ops/quantisation.hpp"

namespace convlite::ops {
namespace {

/// How many taps of the window at `output` lie before the input's `position`.
int64_t count_taps_before(const WindowAxis& axis, int64_t output, int64_t position) {
  return std::clamp<int64_t>(ceil_div(position - axis.source(output, 0), axis.dilation), 0, axis.size);
}

}  // namespace

Types Pool::infer(InputTypes in) const {
  const Shape& x = in[0].shape;
  require(x.rank() == 4, "input ", x, " must have 4 axes");
  require(is_float(in[0].dtype) || (kind == Kind::Max && is_byte(in[0].dtype)), "input is ", in[0].dtype,
          ", not a float type");
  return {{in[0].dtype, {x[0], x[1], window.y.output_size(x[2], ceil), window.x.output_size(x[3], ceil)}}};
}

void Pool::reference(const Tensors& in, const Tensors& out) const {
  const Shape& input = in[0].shape;
  for_each_index(out[0].shape, [&](const Shape& at) {
    double largest = -std::numeric_limits<double>::infinity();
    double sum = 0;
    // A window may be far larger than the input, so only the taps inside are visited.
    const auto taps_before = [&](int64_t y, int64_t x) {
      return Shape{count_taps_before(window.y, at[2], y), count_taps_before(window.x, at[3], x)};
    };
    const Shape first = taps_before(0, 0);
    const Shape end = taps_before(input[2], input[3]);
    const Shape inside{end[0] - first[0], end[1] - first[1]};
    for_each_index(inside, [&](const Shape& tap) {
      const int64_t y = window.y.source(at[2], first[0] + tap[0]);
      const int64_t x = window.x.source(at[3], first[1] + tap[1]);
      const double value = in[0].real({at[0], at[1], y, x});
      if (std::isnan(value) || value > largest) largest = value;
      sum += value;
    });
    const Shape counted =
        kind == Kind::Average ? inside : taps_before(input[2] + window.y.pad_end, input[3] + window.x.pad_end);
    out[0].set_real(at, kind == Kind::Max ? largest : sum / double(counted.count()));
  });
}

Types Resample::infer(InputTypes in) {
  const Shape& x = in[kImage].shape;
  require(x.rank() == 4, "input ", x, " must have 4 axes");
  for (const int table : {kRows, kColumns}) {
    const Shape& shape = in[table].shape;
    require(in[table].dtype == DType::I32 && shape.rank() == 2 && in[table + 1] == TensorType{DType::F32, shape},
            "tables ", in[table], " and ", in[table + 1], " must be int32 and float32 matrices of one shape");
  }
  const bool copies = in[kRows].shape[1] == 1 && in[kColumns].shape[1] == 1;
  require(is_float(in[kImage].dtype) || (copies && is_byte(in[kImage].dtype)), "input is ", in[kImage].dtype,
          ", not a float type");
  const Shape result{x[0], x[1], in[kRows].shape[0], in[kColumns].shape[0]};
  require(x.count() > 0 || result.count() == 0, "cannot resize the empty input ", x);
  return {{in[kImage].dtype, result}};
}

void Resample::reference(const Tensors& in, const Tensors& out) {
  for_each_index(out[0].shape, [&](const Shape& at) {
    double sum = 0;
    for_each_index({in[kRows].shape[1], in[kColumns].shape[1]}, [&](const Shape& tap) {
      const Shape row{at[2], tap[0]};
      const Shape column{at[3], tap[1]};
      sum += in[kRowWeights].real(row) * in[kColumnWeights].real(column) *
             in[kImage].real({at[0], at[1], in[kRows].integer(row), in[kColumns].integer(column)});
    });
    out[0].set_real(at, sum);
  });
}

}  // namespace convlite::ops
