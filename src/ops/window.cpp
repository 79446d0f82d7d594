#include "ops/window.hpp"

#include "core/error.hpp"
#include "core/shape.hpp"

namespace convlite::ops {

void WindowAxis::validate() const {
  constexpr int64_t kLimit = int64_t{1} << 24;
  require(std::min({size, stride, dilation}) > 0, "kernel size ", size, ", stride ", stride, " and dilation ", dilation,
          " must be positive");
  require(std::max({size, stride, dilation, pad_begin, pad_end}) <= kLimit && std::min(pad_begin, pad_end) >= -kLimit &&
              span() <= kLimit,
          "a window's extent, stride and padding are limited to ", kLimit);
}

int64_t WindowAxis::output_size(int64_t input, bool ceil) const {
  validate();
  Shape{input}.count();  // Refuses a size that is negative, or that padding could overflow.
  const int64_t room = input + pad_begin + pad_end - span() + (ceil ? stride - 1 : 0);
  require(room >= 0, "a window of ", span(), " does not fit an input of ", input, " padded by ", pad_begin, " and ",
          pad_end);
  const int64_t count = room / stride + 1;
  return ceil && source(count - 1, 0) >= input ? count - 1 : count;
}

}  // namespace convlite::ops
