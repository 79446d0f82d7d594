// A small cache that forgets what was used longest ago.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace convlite {

template <class T, size_t kCapacity>
class Recent {
 public:
  /// The first item that `matches`, or null. The pointer is good until the next call.
  template <class Matches>
  T* find(Matches matches) {
    const auto found = std::find_if(items_.begin(), items_.end(), matches);
    if (found == items_.end()) return nullptr;
    std::rotate(items_.begin(), found, found + 1);
    return &items_.front();
  }

  T& add(T item) {
    if (items_.size() == kCapacity) items_.pop_back();
    return *items_.insert(items_.begin(), std::move(item));
  }

  bool is_full() const { return items_.size() == kCapacity; }

 private:
  std::vector<T> items_;
};

}  // namespace convlite
