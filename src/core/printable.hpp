// Makes text from other people's files safe to show.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace convlite {

/// Copies as much of `text` as fits, and returns that length. Bytes that are not UTF-8, and those of control characters
/// but the newline, become as "\x1b".
size_t write_printable(std::string_view text, std::span<char> out) noexcept;

/// The same on one line, and cut to a length that many layers can each afford.
std::string printable_name(std::string_view name);

}  // namespace convlite
