#include "ops/quantisation.hpp"

#include <algorithm>
#include <cmath>

namespace convlite::ops {

bool Quantisation::suits_bytes() const {
  return is_byte(dtype) && std::isnormal(scale) && scale > 0 && zero_point >= lowest() && zero_point <= highest();
}

int32_t Quantisation::quantise(double real) const {
  if (std::isnan(real)) return zero_point;
  const double steps = std::nearbyint(float(real) / scale);
  return int32_t(std::clamp(steps + zero_point, double(lowest()), double(highest())));
}

}  // namespace convlite::ops
