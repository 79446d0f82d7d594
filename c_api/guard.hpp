// The boundary of the C ABI: pointers are checked on the way in, and exceptions become statuses on the way out.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <utility>

#include "convlite.h"
#include "core/error.hpp"

namespace convlite::c_api {

/// Of a fixed size, so that reporting a failure cannot fail, even as the thread exits.
using Message = std::array<char, 8192>;
const Message& last_message() noexcept;

/// Sets this thread's message from the exception being handled, and returns its status.
cvl_status record_failure() noexcept;

template <class Body>
cvl_status guard(Body body) noexcept {
  try {
    body();
    return CVL_OK;
  } catch (...) {
    return record_failure();
  }
}

/// Calls the user's `callback`, and throws the failure that it returns.
void call_back(const std::function<cvl_status()>& callback);

[[noreturn]] void refuse_null(const char* name);

/// What the argument `name` points to.
template <class T>
T& need(T* pointer, const char* name) {
  if (pointer == nullptr) refuse_null(name);
  return *pointer;
}

inline std::string need_text(const char* text, const char* name) { return &need(text, name); }

/// An array, which may be null if it is empty.
template <class T>
std::span<T> need_array(T* first, size_t count, const char* name) {
  if (first == nullptr && count > 0) refuse_null(name);
  return {first, count};
}

/// The whole of an entry point that hands out a new handle, made of what `make` returns.
template <class Handle, class Make>
cvl_status create(Handle** out, const char* name, Make make) noexcept {
  return guard([&] {
    Handle*& handle = need(out, name);
    handle = new Handle{make()};
  });
}

}  // namespace convlite::c_api
