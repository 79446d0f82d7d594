#include "graph/constants.hpp"

namespace convlite {
namespace {

template <class T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Literals are made anew by each plan, so small tensors are known by content, and the others by address.
void append_identity(std::string& key, const Tensor& tensor) {
  constexpr int64_t kSmallBytes = 128;
  append_bytes(key, tensor ? tensor.shape.rank() : -1);
  if (!tensor) return;
  append_bytes(key, tensor.dtype);
  for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
    append_bytes(key, tensor.shape[axis]);
    append_bytes(key, tensor.strides[axis]);
  }
  const Layout::Extent extent = tensor.extent();
  if (extent.size() <= kSmallBytes) {
    key.append(tensor.as<char>() + extent.begin, extent.size());
  } else {
    append_bytes(key, tensor.data);
  }
}

}  // namespace

std::vector<Tensor> Constants::derive(std::string recipe, const std::vector<Tensor>& sources,
                                      const std::function<std::vector<Tensor>()>& make) {
  std::string key = std::move(recipe) + '\0';
  for (const Tensor& source : sources) append_identity(key, source);

  std::unique_lock lock(cache_->mutex_);
  auto& entries = cache_->entries_;
  const auto found = entries.find(key);
  std::shared_ptr<const ConstantCache::Entry> entry = found != entries.end() ? found->second.lock() : nullptr;
  if (!entry) {
    lock.unlock();
    entry = std::make_shared<const ConstantCache::Entry>(ConstantCache::Entry{sources, make()});
    lock.lock();
    if (entries.size() >= cache_->sweep_at_) {
      std::erase_if(entries, [](const auto& pair) { return pair.second.expired(); });
      cache_->sweep_at_ = 2 * entries.size() + 1024;
    }
    entries[std::move(key)] = entry;
  }
  held_.push_back(entry);
  return entry->results;
}

}  // namespace convlite
