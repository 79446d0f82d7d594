// A test case is a small graph. The harness runs it on every backend, kernel and variant that can take it.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "graph/build.hpp"

namespace convlite::test {

/// How a case's input lies in the caller's memory.
enum class Memory { RowMajor, ChannelsLast, Unaligned };

/// Makes a case's seeded operands. Floats have the type under test, and are uniform between `low` and `high`.
class Maker {
 public:
  virtual ~Maker() = default;
  virtual Value input(const Tensor& values, Memory memory = Memory::RowMajor) = 0;
  Value input(const Shape& shape, double low = -1, double high = 1, Memory memory = Memory::RowMajor) {
    return input(random({dtype, shape}, low, high), memory);
  }
  Value constant(const Shape& shape, double low = -1, double high = 1) {
    return graph.add_constant(random({dtype, shape}, low, high));
  }
  Tensor random(const TensorType& type, double low, double high);
  /// Uniform over all 256 values of I8 or U8.
  Tensor random_bytes(const TensorType& type);

  Graph& graph;
  const DType dtype;

 protected:
  Maker(Graph& target, DType type, uint32_t seed = 1) : graph(target), dtype(type), engine_(seed) {}

 private:
  std::mt19937 engine_;
};

/// A result that was rounded to a grid may fall on the other side of a near tie than the reference's.
struct Ties {
  double step = 0;      ///< How far off it then is, in the output's units.
  double share = 2e-4;  ///< Of the elements that may be, besides one.
};

struct Case {
  std::string name;
  std::function<Values(Maker&)> build;
  /// The length of the longest sum, which sets the tolerance. Zero demands the reference's exact values.
  int64_t reduction = 1;
  /// Run with float32 only: for cases whose operands have types of their own.
  bool one_type = false;
  /// Run once on every target, whatever float types it lists: for cases in 8-bit integers.
  bool in_integers = false;
  Ties ties = {};
};
using Cases = std::vector<Case>;

/// Each file in cases/ defines one of these.
struct Family {
  Family(std::string_view name, Cases (*make)());
  static std::vector<Family>& all();

  std::string_view name;
  Cases (*make)();
};

}  // namespace convlite::test
