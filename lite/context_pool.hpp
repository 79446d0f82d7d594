// Lets any number of threads run one model, each on a context that is free.
#pragma once

#include <thread>

#include "lite/context.hpp"

namespace convlite {

/// Thread-safe. A context only ever serves one stream, so its arena is reused in that stream's order.
class ContextPool {
 public:
  explicit ContextPool(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  /// As `Context::run`, on the native `stream` if any tensor is on a GPU.
  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, void* stream);

 private:
  struct Key {
    std::optional<void*> stream;  // None for a context's own.
    std::thread::id thread;       // Set for CUDA's handle that names another stream in each thread.

    bool operator==(const Key&) const = default;
  };
  struct Idle {
    Key key;
    std::unique_ptr<Context> context;
  };

  std::unique_ptr<Context> take(const Key& key);
  void put_back(const Key& key, std::unique_ptr<Context> context);

  std::shared_ptr<const Model> model_;
  std::mutex mutex_;
  std::vector<Idle> idle_;  // The newest last.
};

}  // namespace convlite
