#include "core/text.hpp"

#include <array>
#include <charconv>

namespace convlite {

std::string number_text(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

}  // namespace convlite
