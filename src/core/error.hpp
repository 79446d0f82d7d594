// The one exception type that the library throws.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "core/text.hpp"

namespace convlite {

/// The values are those of the C ABI's status codes.
enum class ErrorCode : int32_t {
  InvalidArgument = 1,
  InvalidModel = 2,
  Unsupported = 3,
  Io = 4,
  Device = 5,
  OutOfMemory = 6,
  Internal = 7,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }
  /// The same error, prefixed with the layer or file in which it arose.
  Error within(const std::string& where) const { return {code_, where + ": " + what()}; }

 private:
  ErrorCode code_;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, text(parts...));
}

/// Refuses an argument. The message is only built on failure.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) fail(ErrorCode::InvalidArgument, parts...);
}

}  // namespace convlite
