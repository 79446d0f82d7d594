#include "lite/context_pool.hpp"

namespace convlite {
namespace {

constexpr size_t kMostIdle = 64;

}  // namespace

ContextPool::ContextPool(std::shared_ptr<const Model> model) : model_(std::move(model)) {
  idle_.reserve(kMostIdle);  // So that putting a context back cannot fail.
}

std::unique_ptr<Context> ContextPool::take(const Key& key) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Idle& idle) { return idle.key == key; });
    if (found != idle_.rend()) {
      std::unique_ptr<Context> context = std::move(found->context);
      idle_.erase(std::next(found).base());
      return context;
    }
  }
  return std::make_unique<Context>(model_, key ? std::optional(key->native) : std::nullopt);
}

void ContextPool::put_back(const Key& key, std::unique_ptr<Context> context) {
  std::unique_ptr<Context> oldest;  // Closing it waits for its stream, so that is done outside the lock.
  const std::lock_guard lock(mutex_);
  if (idle_.size() == kMostIdle) {
    oldest = std::move(idle_.front().context);
    idle_.erase(idle_.begin());
  }
  idle_.push_back({key, std::move(context)});
}

void ContextPool::run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, void* stream) {
  const auto is_on_gpu = [](const Tensor& tensor) { return !tensor.place.is_host(); };
  Key key;
  if (std::ranges::any_of(inputs, is_on_gpu) || std::ranges::any_of(outputs, is_on_gpu)) key.emplace(stream);
  std::unique_ptr<Context> context = take(key);
  try {
    context->run(inputs, outputs);
  } catch (...) {
    put_back(key, std::move(context));
    throw;
  }
  put_back(key, std::move(context));
}

}  // namespace convlite
