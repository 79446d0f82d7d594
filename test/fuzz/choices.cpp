#include "choices.hpp"

#include <cmath>

namespace convlite::fuzz {

/// SplitMix64.
uint64_t Choices::bits() {
  if (is_scripted_) return below(256);
  uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
  mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
  mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
  return mixed ^ mixed >> 31;
}

size_t Choices::below(size_t count) {
  if (!is_scripted_) return bits() % count;
  size_t value = 0;
  for (size_t reach = 1; reach < count && !script_.empty(); reach *= 256) {
    value += reach * uint8_t(script_.front());
    script_.remove_prefix(1);
  }
  return value % count;
}

int64_t Choices::size() {
  if (!one_in(3)) return between(1, 9);
  return among<int64_t>({12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 129, 0});
}

int64_t Choices::extreme() {
  const uint64_t power = uint64_t{1} << among({12, 16, 22, 23, 24, 26, 31, 31, 32, 37, 40, 53, 56, 62, 63, 63});
  const uint64_t beside = power + uint64_t(between(-1, 1));
  return int64_t(one_in(4) ? 0 - beside : beside);
}

int64_t Choices::integer() {
  if (one_in(4)) return extreme();
  return one_in(3) ? size() : among<int64_t>({0, 1, -1, 2, -2, 3, -3, 4, 5, -9});
}

double Choices::real() {
  if (!one_in(3)) return among({1.0, 0.0, 0.5, 2.0, -1.0, 0.1, 1.5, 3.0, -0.3, 0.75, 7.0});
  const double magnitude = among<double>({NAN, INFINITY, 0, 1e-45, 1e-38, 1e-9, 7e4, 3e9, 1e19, 3e38, 1e300});
  return one_in(3) ? -magnitude : magnitude;
}

}  // namespace convlite::fuzz
