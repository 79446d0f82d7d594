#include <cmath>

#include "case.hpp"

namespace convlite::test {

Tensor Maker::random(const TensorType& type, double low, double high) {
  Tensor tensor = Tensor::empty(type);
  const int64_t count = type.shape.count();
  for (int64_t i = 0; i < count; ++i) tensor.set_real(i, low + (high - low) * std::ldexp(double(engine_()), -32));
  return tensor;
}

Tensor Maker::random_bytes(const TensorType& type) {
  Tensor tensor = Tensor::empty(type);
  std::generate_n(tensor.as<uint8_t>(), type.shape.count(), [&] { return uint8_t(engine_()); });
  return tensor;
}

}  // namespace convlite::test
