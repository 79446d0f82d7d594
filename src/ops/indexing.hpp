// Operators that find positions along one axis, or move elements by position. They take every type of 8 bits or more.
#pragma once

#include "ops/op.hpp"

namespace convlite::ops {

/// result[…, i, …] = data[…, indices[…, i, …], …]. The indices are int64, and match the data's shape on every other
/// axis, often by strides of zero. A negative index counts from the end; one that is still outside gives zero.
struct Gather {
  static constexpr std::string_view kName = "Gather";
  enum Input : int { kData, kIndices };
  int axis = 0;

  auto attributes() const { return std::tie(axis); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// The data, with result[…, indices[…, i, …], …] combined with updates[…, i, …] for each i in rising order.
/// Indices are as `Gather` takes them, and have the updates' shape. An update that falls outside is dropped.
struct Scatter {
  static constexpr std::string_view kName = "Scatter";
  enum Input : int { kData, kIndices, kUpdates };
  enum class Kind : int32_t { Replace, Add, Mul, Min, Max };
  Kind kind = Kind::Replace;
  int axis = 0;

  auto attributes() const { return std::tie(kind, axis); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// The int64 positions of the `count` largest or smallest elements, best first. Among equals the earlier comes first,
/// and NaN is larger than any number. A count of one is an argmax; the whole axis is a stable argsort.
struct TopK {
  static constexpr std::string_view kName = "TopK";
  int axis = 0;
  int64_t count = 1;
  bool largest = true;

  auto attributes() const { return std::tie(axis, count, largest); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

/// Running sums, each of which includes its own element.
struct CumSum {
  static constexpr std::string_view kName = "CumSum";
  int axis = 0;

  auto attributes() const { return std::tie(axis); }
  Types infer(InputTypes in) const;
  void reference(const Tensors& in, const Tensors& out) const;
};

}  // namespace convlite::ops
