// Lets any number of threads run one model, each on a context that is free.
#pragma once

#include "lite/context.hpp"
#include "lite/stream_key.hpp"

namespace convlite {

/// Thread-safe. A context only ever serves one stream, so its arena is reused in that stream's order.
class ContextPool {
 public:
  explicit ContextPool(std::shared_ptr<const Model> model);

  /// As `Context::run`, on the native `stream` if any tensor is on a GPU.
  void run(std::span<const Tensor> inputs, std::vector<Tensor>& outputs, void* stream);

 private:
  using Key = std::optional<StreamKey>;  // None for a context's own stream.
  struct Idle {
    Key key;
    std::unique_ptr<Context> context;
  };

  std::unique_ptr<Context> take(const Key& key);
  void put_back(const Key& key, std::unique_ptr<Context> context);

  std::shared_ptr<const Model> model_;
  Mutex mutex_;
  std::vector<Idle> idle_;  // The newest last.
};

}  // namespace convlite
