#include "core/printable.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace convlite {
namespace {

/// The length of the character that `text` starts with; zero if it is malformed or a control character.
size_t printable_length(std::string_view text) {
  const auto first = uint8_t(text[0]);
  if (first < 0x80) return (first >= ' ' && first != 0x7F) || first == '\n' ? 1 : 0;
  const size_t length = std::countl_one(first);
  if (length < 2 || length > std::min<size_t>(text.size(), 4)) return 0;
  uint32_t point = first & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    point = point << 6 | (next & 0x3F);
  }
  constexpr std::array<uint32_t, 3> kLeast{0xA0, 0x800, 0x10000};  // Below lie more controls, and overlong forms.
  const bool is_surrogate = point >= 0xD800 && point < 0xE000;
  return point >= kLeast[length - 2] && point <= 0x10FFFF && !is_surrogate ? length : 0;
}

}  // namespace

size_t write_printable(std::string_view text, std::span<char> out) noexcept {
  constexpr std::string_view kDigits = "0123456789abcdef";
  size_t written = 0;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    const std::array escape{'\\', 'x', kDigits[uint8_t(text[0]) / 16], kDigits[uint8_t(text[0]) % 16]};
    const std::span<const char> piece = length > 0 ? std::span(text).first(length) : std::span(escape);
    if (piece.size() > out.size() - written) break;
    std::ranges::copy(piece, out.subspan(written).begin());
    written += piece.size();
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return written;
}

std::string printable_name(std::string_view name) {
  std::array<char, 256> room;
  std::string result(room.data(), write_printable(name, room));
  std::ranges::replace(result, '\n', ' ');
  return result;
}

}  // namespace convlite
