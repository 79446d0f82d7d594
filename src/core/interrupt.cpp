#include "core/interrupt.hpp"

namespace convlite {
namespace {

struct Question {
  int32_t (*is_wanted)(void* user) = nullptr;
  void* user = nullptr;
};

thread_local Question question;

}  // namespace

void set_interrupt(int32_t (*is_wanted)(void* user), void* user) noexcept { question = {is_wanted, user}; }

void poll_interrupt() {
  const auto [is_wanted, user] = question;
  if (is_wanted != nullptr && is_wanted(user) != 0) throw Interrupted();
}

}  // namespace convlite
