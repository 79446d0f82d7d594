// Model files place their tensors at any address.
#pragma once

#include <cstring>

namespace convlite {

template <class T>
T load_unaligned(const T* address) {
  T value;
  std::memcpy(&value, static_cast<const void*>(address), sizeof value);
  return value;
}

}  // namespace convlite
