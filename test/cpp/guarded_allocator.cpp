#include "guarded_allocator.hpp"

#include "core/error.hpp"

namespace convlite::test {

std::shared_ptr<void> GuardedAllocator::allocate(size_t bytes) {
  constexpr size_t kGuard = kAllocationAlignment;
  constexpr char kPoison = '\xFF';
  const std::string poison(bytes + 2 * kGuard, kPoison);
  const std::shared_ptr<void> block = source_->allocate(poison.size());
  char* data = static_cast<char*>(block.get()) + kGuard;
  stream_->copy(poison.data(), block.get(), poison.size());
  stream_->synchronize();
  return {data, [self = shared_from_this(), block, data, bytes](void*) {
            std::string guards(2 * kGuard, '\0');
            try {
              self->stream_->copy(data - kGuard, guards.data(), kGuard);
              self->stream_->copy(data + bytes, guards.data() + kGuard, kGuard);
              self->stream_->synchronize();
            } catch (const Error&) {
              guards.clear();
            }
            if (guards != std::string(2 * kGuard, kPoison)) ++self->broken_guards_;
          }};
}

}  // namespace convlite::test
