#include "ops/matmul.hpp"

#include "core/interrupt.hpp"

namespace convlite::ops {

Types MatMul::infer(InputTypes in) const {
  const Shape& a = in[kInput].shape;
  const Shape& b = in[kWeight].shape;
  const int last = a.rank() - 1;
  require(last >= 1 && b.rank() == a.rank() && a.sub(0, last - 1) == b.sub(0, last - 1) && a[last] == b[last - 1] &&
              in[kInput].dtype == in[kWeight].dtype,
          "cannot multiply ", in[kInput], " by ", in[kWeight]);
  const Shape result = a.with(last, b[last]);
  epilogue.validate(in, result, last);
  return {{in[kInput].dtype, result}};
}

void MatMul::reference(const Tensors& in, const Tensors& out) const {
  const Tensor& a = in[kInput];
  const Tensor& b = in[kWeight];
  const int last = a.shape.rank() - 1;
  for_each_index(out[0].shape, [&](const Shape& at) {
    poll_interrupt();
    const int64_t row = offset_of(at.with(last, 0), a.strides);
    const int64_t column = offset_of(at.with(last - 1, 0), b.strides);
    const auto dot = [&](auto read) {
      decltype(read(a, 0)) sum = 0;
      for (int64_t k = 0; k < a.shape[last]; ++k) {
        sum += read(a, row + k * a.strides[last]) * read(b, column + k * b.strides[last - 1]);
      }
      return sum;
    };
    if (is_float(a.dtype)) {
      out[0].set_real(at, epilogue.reference(in, at, last, dot([](const Tensor& t, int64_t i) { return t.real(i); })));
    } else {
      out[0].set_integer(at, int64_t(dot([](const Tensor& t, int64_t i) { return uint64_t(t.integer(i)); })));
    }
  });
}

}  // namespace convlite::ops
