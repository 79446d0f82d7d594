// The source of every decision that a target or a mutator takes.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string_view>

namespace convlite::fuzz {

class Choices {
 public:
  /// Pseudo-random, without end.
  explicit Choices(uint64_t seed) : state_(seed) {}
  /// One of `script`'s bytes for most choices, so that changing a byte changes one. Zeros follow its end.
  explicit Choices(std::string_view script) : script_(script), is_scripted_(true) {}

  bool is_spent() const { return is_scripted_ && script_.empty(); }

  uint64_t bits();
  /// From zero up to `count`, which is positive.
  size_t below(size_t count);
  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + int64_t(below(high - low + 1)); }
  bool one_in(size_t count) { return below(count) == count - 1; }
  template <class Items>
  auto& among(Items& items) {
    return *std::next(std::begin(items), below(std::size(items)));
  }
  template <class T>
  T among(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }

  /// An axis's length: mostly a few, or beside the edge of a vector or a tile.
  int64_t size();
  /// Where arithmetic overflows, or a limit lies.
  int64_t extreme();
  /// Small, or now and then a size or an extreme.
  int64_t integer();
  /// Small, or now and then huge, tiny, infinite or NaN.
  double real();
  /// Nearly always `right`.
  int64_t mostly(int64_t right) { return one_in(64) ? integer() : right; }

 private:
  uint64_t state_ = 0;
  std::string_view script_;
  bool is_scripted_ = false;
};

}  // namespace convlite::fuzz
