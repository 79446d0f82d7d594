// Cuts text into pieces.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace convlite {

/// The pieces between separators, empty ones included. They point into `text`.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    pieces.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return pieces;
}

/// The lines of a UTF-8 file, less its byte-order mark. A line may still end in a carriage return.
inline std::vector<std::string_view> lines(std::string_view file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return split(file.substr(file.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0), '\n');
}

}  // namespace convlite
