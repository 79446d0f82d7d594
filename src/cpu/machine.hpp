// What every CPU kernel works with: one model's routines and threads, and scratch memory.
#pragma once

#include "cpu/simd/routines.hpp"
#include "cpu/threads.hpp"
#include "graph/kernel.hpp"
#include "ops/window.hpp"

namespace convlite::cpu {

struct Machine {
  const Routines& simd;
  Team team;
  int64_t level2_bytes;
  std::optional<DType> precision;  ///< As asked for. Activations are float32 in any case.
};

/// Launches keep a copy.
const Machine& machine_of(const Workshop& workshop);
std::shared_ptr<Backend> make_backend(const Machine& machine);

/// For cost models: from another core's cache, or from the shared one.
inline constexpr double kCyclesToFetchFloat = 0.25;

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  /// Part `index` of `count` items cut evenly into `parts`.
  static Range part(int64_t count, int64_t parts, int64_t index) {
    return {count * index / parts, count * (index + 1) / parts};
  }
};

/// The index of element `number` in row-major order.
inline Shape index_at(const Shape& shape, int64_t number) {
  Shape index = shape;
  for (int axis = shape.rank() - 1; axis >= 0; number /= shape[axis--]) index[axis] = number % shape[axis];
  return index;
}

/// The taps of the window at `output` that lie inside an input of this size.
inline Range taps_inside(const ops::WindowAxis& axis, int64_t output, int64_t input) {
  const int64_t origin = axis.source(output, 0);
  if (origin >= 0 && origin + axis.span() <= input) return {0, axis.size};
  const auto before = [&](int64_t limit) {
    return std::min(axis.size, ceil_div(std::max<int64_t>(limit - origin, 0), axis.dilation));
  };
  return {before(0), before(input)};
}

/// Of the first `count` windows along one axis, those whose `tap` lies within `pixels`.
inline Range windows_into(const ops::WindowAxis& axis, int64_t tap, Range pixels, int64_t count) {
  const auto before = [&](int64_t pixel) {
    return std::min(count, ceil_div(std::max<int64_t>(pixel - axis.source(0, tap), 0), axis.stride));
  };
  return {before(pixels.begin), before(pixels.end)};
}

/// An array in a launch's scratch memory, with one copy for each seat or one for all.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  /// Claims its room at the end of `total_bytes`.
  Scratch(size_t& total_bytes, int64_t count, int seats = 1)
      : offset_(total_bytes), seat_bytes_(round_up(count * sizeof(T), kAllocationAlignment)) {
    total_bytes += seat_bytes_ * seats;
  }
  T* in(const Call& call, int seat = 0) const {
    return reinterpret_cast<T*>(static_cast<char*>(call.scratch) + offset_ + seat * seat_bytes_);
  }

 private:
  size_t offset_ = 0;
  size_t seat_bytes_ = 0;
};

/// A launch over an object that has `operator()(const Call&) const`, `scratch_bytes()` and `detail()`.
template <class Runner, class... Arguments>
Launch launch(Arguments&&... arguments) {
  auto runner = std::make_shared<const Runner>(std::forward<Arguments>(arguments)...);
  return {[runner](const Call& call) { (*runner)(call); }, runner->scratch_bytes(), runner->detail()};
}

inline bool is_f32(const Operand& operand) { return operand.dtype == DType::F32; }

}  // namespace convlite::cpu
