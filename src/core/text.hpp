// Builds messages and cache keys from typed parts.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace convlite {

/// The shortest text that reads back as the same number.
std::string number_text(double value);

template <class T>
void append(std::string& text, const T& part) {
  if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    text += std::string_view(part);
  } else if constexpr (std::is_same_v<T, char>) {
    text += part;
  } else if constexpr (std::is_integral_v<T>) {
    text += std::to_string(part);
  } else if constexpr (std::is_floating_point_v<T>) {
    text += number_text(part);
  } else if constexpr (requires { to_string(part); }) {
    text += to_string(part);
  } else if constexpr (std::is_enum_v<T>) {
    text += std::to_string(static_cast<int>(part));
  } else if constexpr (requires { part.has_value(); }) {
    part.has_value() ? append(text, *part) : append(text, "none");
  } else {
    text += '(';
    [[maybe_unused]] const char* separator = "";
    std::apply([&](const auto&... field) { ((text += separator, append(text, field), separator = ","), ...); },
               part.attributes());
    text += ')';
  }
}

/// Joins strings, numbers, anything with a `to_string`, and structs that list their `attributes()`.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string result;
  (append(result, parts), ...);
  return result;
}

}  // namespace convlite
