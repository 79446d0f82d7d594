// Seeded choices that do not depend on the standard library's distributions.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <random>

#include "core/shape.hpp"

namespace convlite::test {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t seed() { return engine_(); }
  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + int64_t(engine_() % uint64_t(high - low + 1)); }
  int below(int64_t count) { return int(between(0, count - 1)); }
  bool one_in(int count) { return below(count) == 0; }
  double real(double low, double high) { return low + (high - low) * std::ldexp(double(engine_()), -64); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  /// One that divides `number`, which is one for zero.
  int64_t divisor_of(int64_t number) {
    int64_t divisor = between(1, std::max<int64_t>(number, 1));
    while (number % divisor != 0) --divisor;
    return divisor;
  }

  Shape order(int rank) {
    Shape axes = Shape::filled(rank, 0);
    std::iota(axes.begin(), axes.end(), 0);
    for (int axis = rank - 1; axis > 0; --axis) std::swap(axes[axis], axes[between(0, axis)]);
    return axes;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace convlite::test
